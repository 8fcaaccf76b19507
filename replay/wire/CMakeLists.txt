reprise_part(wire USES synth LIBRARIES Boost::headers OpenSSL::Crypto simdjson::simdjson)
