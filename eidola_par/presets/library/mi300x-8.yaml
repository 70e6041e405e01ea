# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
launch: 11.324us
thread_launch: 4.000us
ll: {step: 0.100us, efficiency: 0.3751}
ll128: {step: 1.900us, efficiency: 0.6575}
simple: {step: 2.414us, efficiency: 0.9613}
nvls: {step: 8.000us, efficiency: 0.8}
p2p: {step: 3.000us, efficiency: 0.9}
slice: 8192KiB
measured:
  gpus: 8
  size: 8589934592
  ops: [all_reduce]
