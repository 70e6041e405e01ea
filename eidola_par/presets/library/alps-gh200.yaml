# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
launch: 8.231us
thread_launch: 4.000us
ll: {step: 0.000us, efficiency: 0.4162}
ll128: {step: 5.712us, efficiency: 0.9375}
simple: {step: 2.897us, efficiency: 0.8905}
nvls: {step: 8.000us, efficiency: 0.8}
p2p: {step: 3.000us, efficiency: 0.9}
slice: 8192KiB
measured:
  gpus: 32
  size: 4294967296
  ops: [all_reduce]
