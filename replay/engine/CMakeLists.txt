reprise_part(engine USES traces LIBRARIES yaml-cpp)
