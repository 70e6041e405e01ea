# AWS EFA: a GPU's four 100 Gb/s adapters as one port. Wide rails stand in for its sprayed paths.
topology: {kind: fat_tree, radix: 128, rails: true}   # assumed
link: {preset: ethernet-400}
switch:
  latency: 600ns   # assumed
  buffer: 256KiB   # assumed; covers a round trip
  forwarding: cut_through
transport: {preset: efa}
