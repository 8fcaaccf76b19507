reprise_part(traces USES base LIBRARIES simdjson::simdjson PkgConfig::xxhash PkgConfig::zstd)
