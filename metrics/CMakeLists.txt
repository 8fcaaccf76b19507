reprise_part(metrics USES base LIBRARIES simdjson::simdjson)
include(page/assets.cmake)
