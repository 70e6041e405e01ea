# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
step: 5.727us
rendezvous: 4.151us
flush: 7.214us
ring_step: 3.429us
efficiency: 0.8368
measured:
  gpus: 80
  size: 17179868160
  ops: [all_gather, all_reduce]
