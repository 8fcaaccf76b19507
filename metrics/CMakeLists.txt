reprise_part(metrics USES base LIBRARIES simdjson::simdjson)
include(page/assets.cmake)

find_library(REPRISE_LIBCSV csv REQUIRED)
target_link_libraries(reprise_metrics PRIVATE ${REPRISE_LIBCSV})
