# NVIDIA DGX A100: 8 GPUs, and an adapter for each.
gpu: {preset: a100}
node:
  gpus: 8
  topology: {kind: switch}   # the NVSwitch planes as one: packets are striped over them
  link: {preset: nvlink3}
  switch: {latency: 100ns, buffer: 512KiB}   # assumed; the buffer covers a round trip
network: {preset: ib-hdr}
library:
  preset: dgx-a100
  compute_units: 24   # the NCCL kernels' grid in an A100 trace; assumed for the rest
  tuning: {ll_limit: 87.7GB/s}   # NCCL 2.30 tuning.cc and search.cc
