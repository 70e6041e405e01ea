# AMD MI300X
clock: 2100MHz             # stas00/ml-engineering
sync: {mode: spin, poll: 200ns}   # assumed: about one read of the L2 cache
collective_launch: 8.4us   # assumed equal to NCCL's, from which RCCL derives
collective_step: 2.4us     # the same
