reprise_part(run USES net schedule metrics transport LIBRARIES yaml-cpp ${CMAKE_DL_LIBS})
