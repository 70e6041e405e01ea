# NVIDIA DGX H100: 8 GPUs, and an adapter for each.
gpu: {preset: h100}
node:
  gpus: 8
  topology: {kind: switch}   # the NVSwitch planes as one: packets are striped over them
  link: {preset: nvlink4}
  switch: {latency: 100ns, buffer: 768KiB}   # assumed; the buffer covers a round trip
network: {preset: ib-ndr}
library:
  preset: dgx-h100
  compute_units: 24   # the NCCL kernels' grid in an A100 trace; assumed for the rest
  tuning: {ll_limit: 141GB/s, nvls_per_gpu: 60GB/s}   # NCCL 2.30 tuning.cc and search.cc
