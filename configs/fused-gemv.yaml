# A fused GEMV and all-reduce, work-group by work-group, under launch skew.
seed: 1
system: {preset: mi300x-8, gpus: 4}
workload:
  - {kind: kernel, op: gemv_all_reduce, shape: {m: 16384, k: 8192}, tile: 16}
variability:
  skew: {mean: 10us}
