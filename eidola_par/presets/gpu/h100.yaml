# NVIDIA H100 SXM
clock: 1830MHz             # stas00/ml-engineering
compute_units: 132         # the same
flops: 795TFLOP/s          # the same: the best measured BF16 GEMM
memory:
  bandwidth: 3.35TB/s       # the same
  latency: 400ns           # assumed
kernel_launch: 4us         # assumed
sync: {mode: spin, poll: 200ns}   # assumed: about one read of the L2 cache
collective_launch: 8.4us   # NCCL 2.30 tuning.cc: base latency of a Simple ring
collective_step: 2.4us     # its 3.4 us NVLink hop, less the 1 us that the fabric takes
