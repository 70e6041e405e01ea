# A stack of HBM2. Figures from gem5's DRAMInterface.py.
bandwidth: 16GB/s
channels: 16
latency: 50ns   # tRCD + tCL, and the controller's 20 ns
