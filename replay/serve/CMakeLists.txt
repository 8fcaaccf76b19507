reprise_part(serve USES engine synth LIBRARIES Boost::headers simdjson::simdjson)
