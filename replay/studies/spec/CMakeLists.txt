reprise_part(spec USES live)
