reprise_part(cache USES workload engine)
