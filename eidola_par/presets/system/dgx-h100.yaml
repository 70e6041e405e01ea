# NVIDIA DGX H100: 8 GPUs on NVSwitches, modelled as one switch, and an adapter for each GPU.
gpu: {preset: h100}
node:
  gpus: 8
  topology: {kind: switch}
  link: {preset: nvlink4}
  switch: {latency: 200ns, buffer: 512KiB}   # assumed; the buffer covers a round trip
network: {preset: ib-ndr}
