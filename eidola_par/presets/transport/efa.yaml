# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
step: 22.931us
rendezvous: 19.184us
flush: 38.019us
ring_step: 1.000us
efficiency: 0.9637
measured:
  gpus: 16
  size: 17179869184
  ops: [all_reduce]
