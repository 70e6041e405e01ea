# CXL 2.0 x16. Figures from arXiv 2306.11227.
lanes: 16
lane_rate: 32Gb/s
coding: 0.984615   # 128/130
latency: 12ns      # half a port's round trip
payload: 64B
header: 4B         # a 68 B flit
flit: 68B
