# One GPU spins on a flag until its peer has computed and written.
system:
  gpus: 2
  gpu: {preset: ideal, sync: {mode: spin, poll: 1us}}
  network:
    topology: {kind: switch}
    link: {bandwidth: 400Gb/s, latency: 1us}
workload:
  - kind: program
    lanes:
      - {gpu: 0, ops: [{wait: {flag: ready}}]}
      - {gpu: 1, ops: [{compute: 40us}, {write: {to: 0, size: 4KiB, flag: ready}}]}
