# Data-parallel training with jitter, one GPU that throttles, and background traffic.
seed: 1
system: {preset: dgx-h100, gpus: 16}
workload:
  - {kind: data_parallel, iterations: 8, compute: 2ms, gradients: 4MiB, updates: asynchronous}
  - {kind: traffic, stream: noise, pattern: uniform, arrivals: poisson, load: 0.05, size: 64KiB,
     duration: 10ms}
variability:
  jitter: {distribution: lognormal, spread: 0.05}
  slow: [{gpus: 5, factor: 1.5, from: 4ms, until: 9ms}]
