# HPE Slingshot 11, a 200 Gb/s port for each GPU. Wide rails stand in for its adaptive dragonfly.
topology: {kind: fat_tree, radix: 128, rails: true}   # assumed
link: {preset: ethernet-200}
switch:
  latency: 350ns   # assumed
  buffer: 160KiB   # assumed; covers a round trip
  forwarding: cut_through
transport: {preset: slingshot}
