# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
step: 4.988us
rendezvous: 17.013us
flush: 0.000us
ring_step: 0.000us
efficiency: 0.9532
measured:
  gpus: 32
  size: 4294967296
  ops: [all_reduce]
