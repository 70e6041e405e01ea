# InfiniBand HDR, rail-optimised, with a port for each GPU.
topology: {kind: fat_tree, radix: 40, rails: true}   # the ports of a QM8700
link: {preset: ib-hdr}
switch:
  latency: 130ns   # the HDR switch's product brief
  buffer: 160KiB   # assumed; covers a round trip
  forwarding: cut_through
transport: {preset: ib-hdr}
