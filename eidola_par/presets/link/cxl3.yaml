# CXL 3.0 x16. Figures from arXiv 2306.11227.
lanes: 16
lane_rate: 64Gb/s
coding: 0.9375   # 15/16 of a 256 B flit
latency: 12ns    # half a port's round trip
payload: 64B
header: 4B       # assumed
flit: 4B
