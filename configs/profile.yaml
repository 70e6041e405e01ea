# Timed writes from a CSV file, with counters for every clock cycle.
system: {preset: mi300x-8, gpus: 4}
workload:
  - {kind: profile, path: profile.csv}
output: {interval: 1cycle}
