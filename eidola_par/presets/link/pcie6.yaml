# PCIe 6.0 x16.
lanes: 16
lane_rate: 64Gb/s
coding: 0.921875   # 236 of a flit's 256 B carry packets (Das Sharma, IEEE Micro 2021)
latency: 50ns      # assumed: the two physical layers
payload: 256B      # assumed
header: 16B        # assumed
flit: 4B
