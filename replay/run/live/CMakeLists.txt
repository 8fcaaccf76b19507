reprise_part(live USES workload net serve)
