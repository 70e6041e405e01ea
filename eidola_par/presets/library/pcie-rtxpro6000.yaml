# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
launch: 6.153us
thread_launch: 4.157us
ll: {step: 0.015us, efficiency: 0.2338}
ll128: {step: 2.024us, efficiency: 0.7563}
simple: {step: 3.372us, efficiency: 0.9342}
nvls: {step: 10.979us, efficiency: 0.7288}
p2p: {step: 3.846us, efficiency: 0.8565}
slice: 10812KiB
measured:
  gpus: 8
  size: 536870912
  ops: [all_gather, all_reduce]
