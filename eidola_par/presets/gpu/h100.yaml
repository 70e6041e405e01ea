# NVIDIA H100 SXM. Figures from stas00/ml-engineering unless marked.
clock: 1830MHz
compute_units: 132
flops: 795TFLOP/s   # the best measured BF16 GEMM
peak_flops: 989TFLOP/s
memory:
  bandwidth: 3.35TB/s
  latency: 400ns     # assumed
kernel_launch: 4us   # assumed
sync: {mode: spin, poll: 200ns}   # assumed: about one read of the L2 cache
