# Tensor-parallel collectives inside servers while gradients cross the network.
system: {preset: dgx-a100, gpus: 16}
workload:
  - {kind: compute, time: 300us, label: forward}
  - {kind: collective, op: all_gather, size: 32MiB, gpus: "0-7", repeat: 4}
  - {kind: collective, op: all_gather, size: 32MiB, gpus: "8-15", repeat: 4}
  - {kind: compute, time: 600us, label: backward}
  - {kind: collective, op: all_reduce, size: 64MiB, stream: gradients}
