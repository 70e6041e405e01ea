# 8 RTX PRO 6000 on PCIe 5.0, staging in host memory as NCCL does by default. The layout is assumed.
gpu:
  preset: rtxpro6000
  reads: {tags: 102, size: 128B}   # a cache line each (assumed); tags fitted to the ring's 24 GB/s
node:
  gpus: 8
  topology: {kind: pcie, sockets: 2, root_latency: 200ns, socket_link: {bandwidth: 140GB/s, latency: 100ns}}
  link: {preset: pcie5}
  switch: {latency: 115ns, buffer: 128KiB}   # a PEX89144's latency
host:
  memory: {preset: ddr5, channels: 24}
  peer_to_peer: false
network: {preset: roce-400}
library:
  preset: pcie-rtxpro6000
  compute_units: 8
  tuning: {bus_limit: 22GB/s}   # NCCL 2.30 topo.h, between Sapphire Rapids sockets
