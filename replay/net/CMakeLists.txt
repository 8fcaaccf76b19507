reprise_part(net USES wire engine LIBRARIES Boost::headers OpenSSL::SSL simdjson::simdjson)
