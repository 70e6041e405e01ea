# Flows from an htsim connection matrix: seven senders, then a reply, on a fat tree.
seed: 1
system:
  gpus: 16
  network:
    topology: {kind: fat_tree, radix: 4, tiers: 3}
    link: {bandwidth: 400Gb/s, latency: 1us, payload: 4096B, header: 64B}
    switch: {latency: 0ns, buffer: 160KiB, forwarding: store}
workload:
  - {kind: flows, path: incast.cm}
output: {interval: 1us}
