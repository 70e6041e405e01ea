# One of the 7 xGMI links of an MI355X.
bandwidth: 76.5GB/s   # stas00/ml-engineering
latency: 1us   # assumed
payload: 256B   # assumed
header: 80B   # fitted: just above the 57 GB/s a link that all-reduce reaches
