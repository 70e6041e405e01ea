# A 256 MiB all-reduce on four DGX H100 servers.
system: {preset: dgx-h100, gpus: 32}
workload:
  - {kind: collective, op: all_reduce, size: 256MiB}
