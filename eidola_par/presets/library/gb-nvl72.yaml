# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
launch: 17.103us
thread_launch: 4.000us
ll: {step: 0.100us, efficiency: 0.5}
ll128: {step: 1.900us, efficiency: 0.85}
simple: {step: 4.000us, efficiency: 0.95}
nvls: {step: 14.877us, efficiency: 0.7025}
p2p: {step: 4.389us, efficiency: 0.8145}
slice: 19099KiB
measured:
  gpus: 8
  size: 17179869184
  ops: [all_reduce, alltoall]
