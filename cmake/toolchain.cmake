set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Library headers cost more to compile than our own code, so a folder's files share one pass.
option(CMAKE_UNITY_BUILD "Compile the files of a folder in batches" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)

# A library need not wait for those that it uses to be built.
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)

# Fused multiply-add would make seeded output differ between processors.
add_compile_options(-ffp-contract=off -Wall -Wextra)
# No path of this machine ends up in the program, and checkouts share their ccache entries.
add_compile_options(-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
# Designated initializers leave members at their defaults on purpose.
add_compile_options(-Wno-missing-field-initializers)
# g++ 12 reports overlap in plain std::string concatenation (GCC bug 105329).
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
if(REPRISE_WERROR)
  add_compile_options(-Werror)
endif()

if(REPRISE_SANITIZE)
  add_compile_options(-fsanitize=${REPRISE_SANITIZE} -fno-sanitize-recover=all -g1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${REPRISE_SANITIZE})
endif()
