reprise_part(sweep USES spec simulated compare)
