find_package(CURL REQUIRED)
reprise_part(base LIBRARIES CURL::libcurl OpenSSL::Crypto yaml-cpp)
target_link_libraries(reprise_base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
target_compile_definitions(reprise_base PUBLIC REPRISE_VERSION="${PROJECT_VERSION}")
