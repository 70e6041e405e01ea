# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
launch: 11.656us
thread_launch: 4.390us
ll: {step: 0.185us, efficiency: 0.2837}
ll128: {step: 2.024us, efficiency: 0.7563}
simple: {step: 6.576us, efficiency: 0.834}
nvls: {step: 10.979us, efficiency: 0.7288}
p2p: {step: 3.846us, efficiency: 0.8565}
slice: 10812KiB
measured:
  gpus: 8
  size: 134217728
  ops: [all_reduce]
