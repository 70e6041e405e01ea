# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
step: 23.409us
rendezvous: 17.583us
flush: 7.924us
ring_step: 0.500us
efficiency: 0.9366
measured:
  gpus: 16
  size: 17179869184
  ops: [all_reduce]
