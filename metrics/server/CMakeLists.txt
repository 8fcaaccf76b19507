reprise_part(server USES records LIBRARIES simdjson::simdjson)
