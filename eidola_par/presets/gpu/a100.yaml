# NVIDIA A100 SXM. Figures from stas00/ml-engineering unless marked.
clock: 1410MHz
compute_units: 108
flops: 271TFLOP/s   # the best measured BF16 GEMM
peak_flops: 312TFLOP/s
memory:
  bandwidth: 2.0TB/s
  latency: 400ns     # assumed
kernel_launch: 4us   # assumed
sync: {mode: spin, poll: 200ns}   # assumed: about one read of the L2 cache
