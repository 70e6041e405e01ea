# RoCEv2 on 200G Ethernet.
bandwidth: 200Gb/s
latency: 500ns   # assumed: cable, and a share of the adapters
payload: 4096B   # the largest RoCE MTU
header: 82B   # derived: Ethernet, IPv4, UDP, BTH, CRCs, preamble and gap
