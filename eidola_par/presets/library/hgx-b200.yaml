# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
launch: 11.590us
thread_launch: 4.157us
ll: {step: 0.472us, efficiency: 0.5}
ll128: {step: 2.024us, efficiency: 0.7563}
simple: {step: 3.813us, efficiency: 0.9747}
nvls: {step: 12.785us, efficiency: 0.6019}
p2p: {step: 4.554us, efficiency: 0.7939}
slice: 13499KiB
measured:
  gpus: 8
  size: 536870912
  ops: [all_reduce, alltoall]
