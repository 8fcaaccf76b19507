find_package(GTest REQUIRED)
include(GoogleTest)

# One program per part, NAME_tests, from every source file below tests/NAME.
foreach(part base traces synth metrics schedule engine wire net run)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${part}/*.cpp)
  if(NOT sources)
    continue()
  endif()
  add_executable(${part}_tests ${sources})
  target_link_libraries(${part}_tests PRIVATE reprise_${part} GTest::gmock GTest::gtest_main)
  reprise_share_headers(${part}_tests PRIVATE)
  # Test bodies take longer to optimise than to run.
  target_compile_options(${part}_tests PRIVATE -O0)
  gtest_discover_tests(${part}_tests DISCOVERY_MODE PRE_TEST WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()
