reprise_part(page USES records)
include(assets.cmake)
