reprise_part(schedule USES traces)
