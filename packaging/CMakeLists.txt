# What is installed beside the program, and the Debian package.
install(FILES reprise.bash DESTINATION share/bash-completion/completions RENAME reprise)
install(FILES ../LICENSE ../NOTICE ../README.md DESTINATION share/doc/reprise)
install(DIRECTORY ../docs ../examples DESTINATION share/doc/reprise)
foreach(package libboost1.81-dev libcli11-dev libfmt-dev libjs-chart.js libsimdjson-dev
                nlohmann-json3-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION share/doc/reprise/licenses
          RENAME ${package}.txt OPTIONAL)
endforeach()

if(SKBUILD)
  install(CODE "set(executable \"$<TARGET_FILE:reprise>\")")
  install(SCRIPT bundle_libraries.cmake)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Reprise authors")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_ENABLE_COMPONENT_DEPENDS ON)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME reprise)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_RECOMMENDS ca-certificates)
# A package of its own, so that reprise does not pull in MPI.
set(CPACK_COMPONENT_MPI_DEPENDS program)
set(CPACK_COMPONENT_MPI_DESCRIPTION "Lets reprise span machines under mpirun.")
include(CPack)
