# RoCEv2 on 800G Ethernet.
bandwidth: 800Gb/s
latency: 500ns   # assumed: cable, and a share of the adapters
payload: 4096B   # the largest RoCE MTU
header: 82B   # derived: Ethernet, IPv4, UDP, BTH, CRCs, preamble and gap
