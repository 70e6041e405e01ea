# NVIDIA HGX B200: 8 GPUs, and an adapter for each.
gpu: {preset: b200}
node:
  gpus: 8
  topology: {kind: switch}   # the NVSwitch planes as one: packets are striped over them
  link: {preset: nvlink5}
  switch: {latency: 100ns, buffer: 1536KiB}   # assumed; the buffer covers a round trip
network: {preset: ib-ndr}   # assumed
library:
  preset: hgx-b200
  compute_units: 24   # the NCCL kernels' grid in an A100 trace; assumed for the rest
  tuning: {ll_limit: 282GB/s, nvls_per_gpu: 70GB/s}   # NCCL 2.30 tuning.cc and search.cc
