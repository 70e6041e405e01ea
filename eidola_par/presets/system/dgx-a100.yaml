# NVIDIA DGX A100: 8 GPUs on NVSwitches, modelled as one switch, and an adapter for each GPU.
gpu: {preset: a100}
node:
  gpus: 8
  topology: {kind: switch}
  link: {preset: nvlink3}
  switch: {latency: 200ns, buffer: 512KiB}   # assumed; the buffer covers a round trip
network: {preset: ib-hdr}
