# The 18 NVLink 4 links of an H100, as one.
bandwidth: 450GB/s   # 18 x 25 GB/s (stas00/ml-engineering)
latency: 400ns       # assumed
payload: 256B        # Hot Chips 28, for Pascal
header: 55B          # fitted: leaves the 20.6 GB/s a link that NCCL plans with (topo.h)
