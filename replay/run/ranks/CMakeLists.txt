reprise_part(ranks USES live transport LIBRARIES ${CMAKE_DL_LIBS})
