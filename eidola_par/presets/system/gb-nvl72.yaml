# NVIDIA GB200 or GB300 NVL72: a rack of 72 GPUs, and an adapter for each.
gpu: {preset: b200}
node:
  gpus: 72
  topology: {kind: switch}   # the NVSwitch planes as one: packets are striped over them
  link: {preset: nvlink5}
  switch: {latency: 100ns, buffer: 1536KiB}   # assumed; the buffer covers a round trip
network: {preset: ib-xdr}   # assumed
library:
  preset: gb-nvl72
  compute_units: 24   # the NCCL kernels' grid in an A100 trace; assumed for the rest
  tuning: {ll_limit: 282GB/s, nvls_per_gpu: 80GB/s}   # NCCL 2.30 tuning.cc and search.cc
