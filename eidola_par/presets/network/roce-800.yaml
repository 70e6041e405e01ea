# RoCE at 800 Gb/s, rail-optimised, with a port for each GPU. Credits stand in for PFC.
topology: {kind: fat_tree, radix: 64, rails: true}   # assumed: a 51.2 Tb/s switch
link: {preset: ethernet-800}
switch:
  latency: 600ns   # assumed
  buffer: 512KiB   # assumed; covers a round trip
  forwarding: cut_through
transport: {preset: typical}
