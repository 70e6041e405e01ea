# RoCE at 400 Gb/s, rail-optimised, with a port for each GPU. Credits stand in for PFC.
topology: {kind: fat_tree, radix: 128, rails: true}   # assumed: a 51.2 Tb/s switch
link: {preset: ethernet-400}
switch:
  latency: 600ns   # assumed
  buffer: 256KiB   # assumed; covers a round trip
  forwarding: cut_through
transport: {preset: typical}
