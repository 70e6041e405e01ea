# NVIDIA RTX PRO 6000 Blackwell Server Edition. All figures are assumed.
clock: 2400MHz
compute_units: 188
flops: 400TFLOP/s
memory: {bandwidth: 1.6TB/s, latency: 400ns}
kernel_launch: 4us
sync: {mode: spin, poll: 200ns}
