# A GDDR6 chip.
bandwidth: 28GB/s   # assumed: 16 bits at 14 Gb/s
channels: 2
latency: 52ns       # tRCD + tCL (DRAMsim3), and 20 ns for a controller
