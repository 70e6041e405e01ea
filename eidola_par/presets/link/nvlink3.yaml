# The 12 NVLink 3 links of an A100, as one.
bandwidth: 300GB/s   # 12 x 25 GB/s (stas00/ml-engineering)
latency: 400ns       # assumed
payload: 256B        # Hot Chips 28, for Pascal
header: 64B          # fitted: leaves the 20 GB/s a link that NCCL plans with (topo.h)
