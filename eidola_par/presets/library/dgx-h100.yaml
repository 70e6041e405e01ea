# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
launch: 6.413us
thread_launch: 4.157us
ll: {step: 0.275us, efficiency: 0.4396}
ll128: {step: 0.797us, efficiency: 0.6378}
simple: {step: 3.742us, efficiency: 0.9007}
nvls: {step: 10.484us, efficiency: 0.7778}
p2p: {step: 3.846us, efficiency: 0.8565}
slice: 10295KiB
measured:
  gpus: 80
  size: 17179869184
  ops: [all_gather, all_reduce]
