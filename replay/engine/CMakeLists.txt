reprise_part(engine USES traces)
