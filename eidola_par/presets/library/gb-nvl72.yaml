# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
launch: 11.229us
thread_launch: 4.157us
ll: {step: 0.342us, efficiency: 0.4354}
ll128: {step: 2.024us, efficiency: 0.7563}
simple: {step: 3.528us, efficiency: 0.95}
nvls: {step: 17.763us, efficiency: 0.6822}
p2p: {step: 3.646us, efficiency: 0.8561}
slice: 16365KiB
measured:
  gpus: 8
  size: 17179869184
  ops: [all_reduce, alltoall]
