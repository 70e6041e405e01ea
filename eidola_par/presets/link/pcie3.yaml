# PCIe 3.0 x16. Framing from pcie-bench/pcie-model.
lanes: 16
lane_rate: 8Gb/s
coding: 0.984615   # 128/130
latency: 50ns      # assumed: the two physical layers
payload: 256B      # assumed; devices allow 128 to 4,096
header: 24B
flit: 4B
