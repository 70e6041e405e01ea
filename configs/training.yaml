# A step of a 22B transformer with tensor, pipeline and data parallelism.
system: {preset: dgx-h100, gpus: 32}
workload:
  - kind: training
    model: {preset: gpt-22b}
    parallel: {tensor: 8, pipeline: 2, data: 2, sequence: true, zero: 1}
    batch: 16
    recompute: selective
