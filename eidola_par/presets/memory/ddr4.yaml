# A 64-bit channel of DDR4-2400. Figures from gem5's DRAMInterface.py.
bandwidth: 19.2GB/s
channels: 1
latency: 48ns   # tRCD + tCL, and the controller's 20 ns
