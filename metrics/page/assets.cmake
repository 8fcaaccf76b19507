# Embeds Chart.js 3, and the page's own script and style sheet, in the library.
find_file(REPRISE_CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED
          DOC "Chart.js 3, from the Debian package libjs-chart.js")
block()
  set(here ${CMAKE_CURRENT_LIST_DIR})
  file(READ ${REPRISE_CHART_JS} chart_library)
  file(READ ${here}/page.js script)
  file(READ ${here}/page.css style_sheet)
  configure_file(${here}/assets.cpp.in page_assets.cpp @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
               ${REPRISE_CHART_JS} ${here}/page.js ${here}/page.css)
endblock()
target_sources(reprise_page PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page_assets.cpp)
