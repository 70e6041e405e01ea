# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
step: 4.973us
rendezvous: 22.651us
flush: 7.025us
ring_step: 0.986us
efficiency: 0.9706
measured:
  gpus: 32
  size: 4294967296
  ops: [all_reduce]
