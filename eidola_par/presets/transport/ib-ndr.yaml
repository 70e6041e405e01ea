# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
step: 6.005us
rendezvous: 4.990us
flush: 13.161us
ring_step: 0.939us
efficiency: 0.8126
measured:
  gpus: 80
  size: 17179868160
  ops: [all_gather, all_reduce]
