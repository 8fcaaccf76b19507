reprise_part(engines USES base)

# known/NAME.cpp defines NAME_engine(). They are listed from Z to A, so that vLLM is tried first.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/known known/*.cpp)
list(REVERSE files)
list(TRANSFORM files REPLACE "\\.cpp$" "_engine()")
list(JOIN files ", " engines)
file(CONFIGURE OUTPUT known_engines.inc CONTENT "#define REPRISE_ENGINES ${engines}\n")
target_include_directories(reprise_engines PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
