add_library(reprise_transport INTERFACE)
reprise_share_headers(reprise_transport INTERFACE)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(STATUS "No MPI found: reprise will run on one machine only")
  return()
endif()

add_library(reprise_mpi MODULE transport.cpp)
target_link_libraries(reprise_mpi PRIVATE reprise_transport MPI::MPI_CXX)
set_target_properties(reprise_mpi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS reprise_mpi DESTINATION lib/reprise COMPONENT mpi)
