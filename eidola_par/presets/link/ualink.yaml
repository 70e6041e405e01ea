# A UALink 1.0 station of four lanes.
bandwidth: 100GB/s   # 4 x 25 GB/s (ualinkconsortium.org)
latency: 300ns   # assumed
payload: 256B   # the largest request (the same source)
header: 19B   # derived: 93% of the rate is usable
