# The 18 NVLink 5 links of a B200, as one: packets are striped over them.
bandwidth: 900GB/s   # 18 x 50 GB/s (stas00/ml-engineering)
latency: 150ns   # assumed: two and a switch stay below the 0.6 us that NCCL allows a hop
payload: 256B   # Hot Chips 28, for Pascal
header: 52B   # fitted: p2pBandwidthLatencyTest writes 747 GB/s (the same source)
