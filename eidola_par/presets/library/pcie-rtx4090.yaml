# Where the first fits start. Times are NCCL 2.30's own estimates (tuning.cc); the rest is assumed.
launch: 6.6us
thread_launch: 4us
ll: {step: 0.1us, efficiency: 0.4}
ll128: {step: 1.9us, efficiency: 0.85}
simple: {step: 4us, efficiency: 0.95}
nvls: {step: 8us, efficiency: 0.8}
p2p: {step: 3us, efficiency: 0.9}
slice: 8MiB
