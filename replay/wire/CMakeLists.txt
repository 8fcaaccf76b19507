find_package(CURL REQUIRED)
reprise_part(wire USES synth
             LIBRARIES Boost::headers CURL::libcurl OpenSSL::Crypto simdjson::simdjson)
