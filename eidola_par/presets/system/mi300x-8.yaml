# 8 AMD MI300X in a full xGMI mesh, and an adapter for each GPU.
gpu: {preset: mi300x}
node:
  gpus: 8
  topology: {kind: full_mesh}
  link: {preset: xgmi-mi300x}
network: {preset: ib-ndr}   # assumed: vendors fit 400 Gb/s InfiniBand or Ethernet
