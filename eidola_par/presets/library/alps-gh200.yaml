# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
launch: 8.246us
thread_launch: 4.157us
ll: {step: 0.000us, efficiency: 0.4162}
ll128: {step: 2.120us, efficiency: 0.7618}
simple: {step: 3.043us, efficiency: 0.8928}
nvls: {step: 10.979us, efficiency: 0.7288}
p2p: {step: 3.846us, efficiency: 0.8565}
slice: 10812KiB
measured:
  gpus: 32
  size: 4294967296
  ops: [all_reduce]
