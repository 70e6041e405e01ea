# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
launch: 27.369us
thread_launch: 4.359us
ll: {step: 0.097us, efficiency: 0.1686}
ll128: {step: 1.155us, efficiency: 0.5823}
simple: {step: 5.182us, efficiency: 0.8113}
nvls: {step: 8.000us, efficiency: 0.8}
p2p: {step: 3.000us, efficiency: 0.9}
slice: 8192KiB
measured:
  gpus: 16
  size: 8589934592
  ops: [all_gather, all_reduce]
