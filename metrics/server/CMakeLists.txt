reprise_part(server USES records engines LIBRARIES simdjson::simdjson)
