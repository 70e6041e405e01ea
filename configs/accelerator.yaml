# A GEMM on a systolic array that reads host memory over PCIe, through an IOMMU.
system:
  node:
    gpus: 1
    topology: {kind: pcie, switches: 1}
    link: {preset: pcie4, lanes: 4}
    switch: {latency: 50ns}
  host:
    memory: {preset: ddr4}
    iommu: {page: 4KiB}
workload:
  - {kind: gemm, m: 512, n: 512, k: 512, memory: host}
