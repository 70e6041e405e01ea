# One of the 7 xGMI links of an MI300X.
bandwidth: 64GB/s   # ROCm blog, mi300x-rccl-xgmi
latency: 1us        # assumed
payload: 256B       # assumed
header: 92B         # fitted: leaves the 47 GB/s that TransferBench measures in the same post
