reprise_part(workload USES schedule summary synth)
