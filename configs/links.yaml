# Your own graph, cable by cable: two islands and a slow bridge.
system:
  network:
    link: {bandwidth: 100GB/s, latency: 500ns}
    topology:
      kind: links
      links:
        - {from: gpu0, to: west}
        - {from: gpu1, to: west}
        - {from: gpu2, to: east}
        - {from: gpu3, to: east}
        - {from: west, to: east, bandwidth: 25GB/s, latency: 2us, count: 2}
workload:
  - {kind: collective, op: alltoall, size: 16MiB}
