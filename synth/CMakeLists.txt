reprise_part(synth USES traces LIBRARIES simdjson::simdjson PkgConfig::xxhash)
