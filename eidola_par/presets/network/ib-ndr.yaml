# InfiniBand NDR, rail-optimised, with a port for each GPU.
topology: {kind: fat_tree, radix: 64, rails: true}   # the ports of a QM9700
link: {preset: ib-ndr}
switch:
  latency: 130ns   # the HDR switch's product brief
  buffer: 160KiB   # assumed; covers a round trip
  forwarding: cut_through
transport: {preset: ib-ndr}
