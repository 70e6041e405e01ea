# 8 RTX 4090 on two EPYC 7542 with no PCIe switch, and a driver that allows peer-to-peer writes.
# Fitted values are from p2pBandwidthLatencyTest on that machine (charlie0129/blog).
gpu: {preset: rtx4090}
node:
  gpus: 8
  topology:
    kind: pcie
    sockets: 2
    root_latency: 500ns   # assumed
    socket_link: {bandwidth: 25.6GB/s, latency: 100ns}   # fitted: 20.7 GB/s each way at once
  link: {preset: pcie4, header: 60B, latency: 100ns}   # header fitted: 25.5 GB/s within a socket
  switch: {buffer: 128KiB}   # assumed
host:
  memory: {preset: ddr4, channels: 8}   # assumed
network: {preset: ib-hdr}   # assumed
library:
  preset: pcie-rtx4090
  compute_units: 4   # assumed
  tuning: {bus_limit: 16GB/s}   # NCCL 2.30 topo.h, between AMD sockets
