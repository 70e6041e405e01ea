# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
step: 5.404us
rendezvous: 2.858us
flush: 7.061us
ring_step: 0.000us
efficiency: 0.9455
measured:
  gpus: 16
  size: 1073741824
  ops: [all_reduce]
