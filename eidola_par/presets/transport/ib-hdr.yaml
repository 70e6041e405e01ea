# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
step: 0.000us
rendezvous: 2.259us
flush: 0.000us
ring_step: 2.913us
efficiency: 0.9609
measured:
  gpus: 16
  size: 1073741824
  ops: [all_reduce]
