reprise_part(diff USES summary)
