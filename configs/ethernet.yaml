# Two jobs on sprayed Ethernet, while a link fails and returns.
system:
  gpus: 32
  network:
    topology: {kind: fat_tree, radix: 8, tiers: 2}
    link: {preset: cpo-800}
    congestion_control: uec
  links:
    - {from: leaf0, to: spine1, down: true, at: 50us, until: 400us}
jobs:
  - {name: dense, gpus: 16}
  - {name: experts, gpus: 16, start: 20us}
scheduling: {placement: spread}
workload:
  - {job: dense, kind: collective, op: all_reduce, size: 16MiB}
  - {job: experts, kind: collective, op: alltoall, size: 16MiB}
