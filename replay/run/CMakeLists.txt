reprise_part(run USES net schedule metrics LIBRARIES yaml-cpp ${CMAKE_DL_LIBS})
