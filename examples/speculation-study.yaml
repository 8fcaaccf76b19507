# Which draft length wins? No speculation against three draft lengths, on the simulated engine:
#   reprise sweep examples/speculation-study.yaml
# The engine's costs, the acceptance table and the price are made up.
sweep:
  isl: 1024
  osl: 1024
  spread: 20%
  concurrency: [1, 4, 8, 16, 32, 64, 128, 256]
  benchmark-duration: 5m
  benchmark-grace-period: 3m
  at: [30, 100, 300]

configurations:
  - simulate:
      decode_us_per_token: 150
      draft_ms_per_token: 0.1
    chips: 8
    price: 2.00
    speculation:
      table: acceptance.yaml
      draft_lengths: [0, 2, 4, 6]
