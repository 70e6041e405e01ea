# A node of CSCS Alps: 4 GH200 joined directly, and a Slingshot adapter for each.
gpu: {preset: h100, memory: {bandwidth: 4TB/s}}   # assumed
node:
  gpus: 4
  topology: {kind: full_mesh}
  link: {preset: nvlink4, bandwidth: 150GB/s}   # derived: 6 of the 18 links to each peer
network: {preset: slingshot}
library:
  preset: alps-gh200
  compute_units: 24   # assumed
  tuning: {ll_limit: 141GB/s}   # NCCL 2.30 tuning.cc
