reprise_part(simulated USES workload serve)
