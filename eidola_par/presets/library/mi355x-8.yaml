# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
launch: 46.369us
thread_launch: 4.157us
ll: {step: 0.186us, efficiency: 0.4254}
ll128: {step: 1.932us, efficiency: 0.9375}
simple: {step: 0.000us, efficiency: 1.0}
nvls: {step: 10.979us, efficiency: 0.7288}
p2p: {step: 3.846us, efficiency: 0.8565}
slice: 10812KiB
measured:
  gpus: 8
  size: 8589934592
  ops: [all_reduce]
