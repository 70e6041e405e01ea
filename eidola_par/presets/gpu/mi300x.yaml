# AMD MI300X. Figures from stas00/ml-engineering unless marked.
clock: 2100MHz
compute_units: 304
flops: 668TFLOP/s   # the best measured BF16 GEMM
peak_flops: 1307TFLOP/s
memory:
  bandwidth: 5.3TB/s
  latency: 400ns     # assumed
kernel_launch: 4us   # assumed
sync: {mode: spin, poll: 200ns}   # assumed: about one read of the L2 cache
