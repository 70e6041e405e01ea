# NVIDIA GeForce RTX 4090. All figures are assumed.
clock: 2520MHz
compute_units: 128
flops: 160TFLOP/s
memory: {bandwidth: 1TB/s, latency: 400ns}
kernel_launch: 4us
sync: {mode: spin, poll: 200ns}
