# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
launch: 7.923us
thread_launch: 4.000us
ll: {step: 0.161us, efficiency: 0.4733}
ll128: {step: 3.353us, efficiency: 0.8183}
simple: {step: 3.791us, efficiency: 0.9051}
nvls: {step: 8.895us, efficiency: 0.7968}
p2p: {step: 3.000us, efficiency: 0.9}
slice: 9987KiB
measured:
  gpus: 80
  size: 17179869184
  ops: [all_gather, all_reduce]
