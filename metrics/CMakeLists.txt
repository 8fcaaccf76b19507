reprise_part(metrics USES base LIBRARIES simdjson::simdjson)
