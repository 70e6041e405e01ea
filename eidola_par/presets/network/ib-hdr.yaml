# InfiniBand HDR: a non-blocking fat tree with a port for each GPU.
topology: {kind: fat_tree, radix: 40}   # the ports of a QM8700 switch
link:
  bandwidth: 200Gb/s
  latency: 500ns   # assumed: cable, and a share of the adapters
  payload: 4096B
  header: 26B      # LRH 8, BTH 12 (Linux ib_pack.h), CRCs 6
switch:
  latency: 130ns   # the HDR switch's product brief
  buffer: 160KiB   # assumed
  forwarding: cut_through
