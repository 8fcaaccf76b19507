reprise_part(summary USES server page LIBRARIES Boost::headers)
