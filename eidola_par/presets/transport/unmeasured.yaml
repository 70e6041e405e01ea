# Where the first fits start. Times follow NCCL 2.30's own estimates (tuning.cc); the rest is assumed.
step: 3us
flush: 7us
rendezvous: 2us
ring_step: 1us
efficiency: 0.92
