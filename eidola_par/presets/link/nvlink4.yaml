# The 18 NVLink 4 links of an H100, as one: packets are striped over them.
bandwidth: 450GB/s   # 18 x 25 GB/s (stas00/ml-engineering)
latency: 150ns   # assumed: two and a switch stay below the 0.6 us that NCCL allows a hop
payload: 256B   # Hot Chips 28, for Pascal
header: 50B   # fitted: p2pBandwidthLatencyTest writes 376 GB/s (the same source)
