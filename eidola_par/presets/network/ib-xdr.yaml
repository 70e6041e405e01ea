# InfiniBand XDR, rail-optimised, with a port for each GPU.
topology: {kind: fat_tree, radix: 144, rails: true}   # assumed
link: {preset: ib-xdr}
switch:
  latency: 130ns   # the HDR switch's product brief
  buffer: 320KiB   # assumed; covers a round trip
  forwarding: cut_through
transport: {preset: typical}
