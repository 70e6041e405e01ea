# The two 32-bit channels of a DDR5-6400 module. Figures from gem5's DRAMInterface.py.
bandwidth: 25.6GB/s
channels: 2
latency: 49ns   # tRCD + tCL, and the controller's 20 ns
