# NVIDIA B200. Figures from stas00/ml-engineering unless marked.
clock: 1965MHz
compute_units: 148
flops: 1745TFLOP/s   # the best measured BF16 GEMM
peak_flops: 2250TFLOP/s
memory:
  bandwidth: 8.0TB/s
  latency: 400ns     # assumed
kernel_launch: 4us   # assumed
sync: {mode: spin, poll: 200ns}   # assumed: about one read of the L2 cache
