# RoCEv2 on 400G Ethernet.
bandwidth: 400Gb/s
latency: 500ns   # assumed: cable, and a share of the adapters
payload: 4096B   # the largest RoCE MTU
header: 82B   # derived: Ethernet, IPv4, UDP, BTH, CRCs, preamble and gap
