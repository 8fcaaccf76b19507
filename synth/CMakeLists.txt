pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
find_library(sentencepiece_library sentencepiece REQUIRED)
reprise_part(synth USES traces engines
             LIBRARIES PkgConfig::pcre2 PkgConfig::xxhash
                       ${sentencepiece_library} simdjson::simdjson)
