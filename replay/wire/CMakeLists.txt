reprise_part(wire USES synth LIBRARIES Boost::headers simdjson::simdjson)
