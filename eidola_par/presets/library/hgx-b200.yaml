# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
launch: 17.126us
thread_launch: 4.000us
ll: {step: 0.100us, efficiency: 0.5}
ll128: {step: 1.900us, efficiency: 0.85}
simple: {step: 4.388us, efficiency: 1.0}
nvls: {step: 10.606us, efficiency: 0.6323}
p2p: {step: 0.000us, efficiency: 0.7442}
slice: 16921KiB
measured:
  gpus: 8
  size: 536870912
  ops: [all_reduce, alltoall]
