# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
launch: 47.746us
thread_launch: 4.000us
ll: {step: 0.100us, efficiency: 0.5}
ll128: {step: 1.900us, efficiency: 0.9375}
simple: {step: 0.000us, efficiency: 1.0}
nvls: {step: 8.000us, efficiency: 0.8}
p2p: {step: 3.000us, efficiency: 0.9}
slice: 8192KiB
measured:
  gpus: 8
  size: 8589934592
  ops: [all_reduce]
