# A stack of HBM3.
bandwidth: 20.9GB/s   # derived: an H100's 3.35 TB/s over five stacks
channels: 32
latency: 50ns         # assumed: as HBM2
