# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
launch: 14.974us
thread_launch: 4.434us
ll: {step: 0.000us, efficiency: 0.2355}
ll128: {step: 2.647us, efficiency: 0.7827}
simple: {step: 4.081us, efficiency: 0.8066}
nvls: {step: 10.979us, efficiency: 0.7288}
p2p: {step: 3.846us, efficiency: 0.8565}
slice: 10812KiB
measured:
  gpus: 16
  size: 8589934592
  ops: [all_gather, all_reduce]
