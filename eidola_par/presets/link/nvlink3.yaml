# The 12 NVLink 3 links of an A100, as one: packets are striped over them.
bandwidth: 300GB/s   # 12 x 25 GB/s (stas00/ml-engineering)
latency: 150ns   # assumed: two and a switch stay below the 0.6 us that NCCL allows a hop
payload: 256B   # Hot Chips 28, for Pascal
header: 24B   # fitted: p2pBandwidthLatencyTest writes 274 GB/s (the same source)
