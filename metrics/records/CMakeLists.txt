reprise_part(records USES base LIBRARIES simdjson::simdjson)
