# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
launch: 11.414us
thread_launch: 4.157us
ll: {step: 0.125us, efficiency: 0.3877}
ll128: {step: 2.117us, efficiency: 0.6686}
simple: {step: 2.634us, efficiency: 0.9625}
nvls: {step: 10.979us, efficiency: 0.7288}
p2p: {step: 3.846us, efficiency: 0.8565}
slice: 10812KiB
measured:
  gpus: 8
  size: 8589934592
  ops: [all_reduce]
