# AMD MI300X
clock: 2100MHz             # stas00/ml-engineering
compute_units: 304         # the same
flops: 668TFLOP/s          # the same: the best measured BF16 GEMM
memory:
  bandwidth: 5.3TB/s       # the same
  latency: 400ns           # assumed
kernel_launch: 4us         # assumed
sync: {mode: spin, poll: 200ns}   # assumed: about one read of the L2 cache
collective_launch: 8.4us   # assumed equal to NCCL's, from which RCCL derives
collective_step: 2.4us     # the same
