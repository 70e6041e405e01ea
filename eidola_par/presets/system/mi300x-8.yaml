# 8 AMD MI300X in a full xGMI mesh, and an adapter for each GPU.
gpu: {preset: mi300x}
node:
  gpus: 8
  topology: {kind: full_mesh}
  link: {preset: xgmi-mi300x}
network: {preset: roce-400}   # assumed
library:
  preset: mi300x-8
  compute_units: 64   # assumed
  tuning: {direct_up_to: 16MiB}   # fitted: where the measured curve changes slope
