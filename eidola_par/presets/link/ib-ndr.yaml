# An InfiniBand NDR port.
bandwidth: 400Gb/s   # stas00/ml-engineering
latency: 500ns   # assumed: cable, and a share of the adapters
payload: 4096B   # the largest MTU
header: 26B   # LRH 8, BTH 12 (Linux ib_pack.h), CRCs 6
