# Like Google Cloud's G4: pcie-rtxpro6000 with peer-to-peer writes, and two adapters without RDMA.
# Its switches and socket link are not published, and it has not been measured.
preset: pcie-rtxpro6000
host: {peer_to_peer: true, nic: {count: 2, rdma: false}}
network: {preset: roce-400, link: {preset: ethernet-200}}
library: {preset: unmeasured, compute_units: 8, tuning: {bus_limit: 22GB/s}}
