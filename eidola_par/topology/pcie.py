"""A server whose GPUs hang on the PCIe trees of its sockets.

Each socket's CPU and memory are an eidolon behind its root complex, and so is a CXL pool.
"""

import numpy as np

from eidola_par.config.host import Host
from eidola_par.config.shapes import Pcie
from eidola_par.config.system import Fabric
from eidola_par.errors import SettingError
from eidola_par.topology.graph import Adapters, Topology, Wiring
from eidola_par.topology.shortest import route_by_shortest_paths

_ON_DIE_BYTES_PER_S = 10**13  # from a root complex to its memory, which is then the limit
_FAR_VALLEYS = 3  # into an adapter, out of one, and back from a host


def pcie_server(
    gpus: int, room: int, shape: Pcie, fabric: Fabric, host: Host, joined: bool
) -> Topology:
    """The first GPUs of a server with `room` for more; with adapters if it is `joined` to others."""
    link, switch, sockets = fabric.link, fabric.switch, shape.sockets
    if room % (sockets * max(1, shape.switches)):
        raise SettingError(f"{room} GPUs do not divide among its sockets and switches", "topology")
    if sockets == 1 and "socket_link" in shape.model_fields_set:
        raise SettingError("this has no effect with one socket", "topology", "socket_link")
    if not shape.switches and "uplink" in shape.model_fields_set:
        raise SettingError("this has no effect with no switches", "topology", "uplink")
    hosts = [f"host{socket}" for socket in range(sockets)] + ["pool"] * bool(host.pool)
    wiring, buffers = Wiring(gpus + len(hosts)), (switch.buffer_bytes,) * 2
    wiring.names[gpus:] = hosts

    def add(stem: str, count: int, latency_ps: int) -> np.ndarray:
        own = switch.model_copy(update={"latency_ps": latency_ps})
        return wiring.add_switches([f"{stem}{index}" for index in range(count)], 1, own)

    roots = parents = add("root", sockets, shape.root_ps // 2)
    on_die = {
        "bytes_per_s": _ON_DIE_BYTES_PER_S,
        "latency_ps": shape.root_ps - shape.root_ps // 2,
        "energy_fj": 0,
    }
    wiring.connect(
        gpus + np.arange(sockets), roots, link.model_copy(update=on_die), switch, buffers
    )
    wiring.connect_all(roots[None, :], shape.socket_link.over(link), switch, switch.buffer_bytes)
    if shape.switches:
        parents = add("switch", sockets * shape.switches, switch.latency_ps)
        wiring.connect(
            parents, roots.repeat(shape.switches), shape.uplink.over(link), switch, buffers
        )
    wiring.connect(
        np.arange(gpus), parents[np.arange(gpus) * len(parents) // room], link, switch, buffers
    )
    if host.pool:
        ends = np.r_[roots, gpus + sockets]
        wiring.connect(
            ends, add("cxl", 1, switch.latency_ps), host.pool.link.over(link), switch, buffers
        )
    count = (host.nic.count or room) * joined
    if count > room:
        raise SettingError(f"a server has more adapters (host.nic.count) than its {room} GPUs")
    places = np.r_[np.arange(gpus), np.arange(len(hosts)) % sockets * room // sockets]
    used = int(places[:gpus].max()) * count // room + joined
    nics = add("nic", used, host.nic.sr_iov_ps * host.nic.mode.startswith("sr"))
    if joined:
        wiring.connect(
            nics, parents[np.arange(used) * len(parents) // count], link, switch, buffers
        )

    topology = route_by_shortest_paths(wiring)
    topology.gpus, topology.links["levels"] = gpus, topology.links["levels"] + _FAR_VALLEYS
    topology.homes = np.r_[gpus + places[:gpus] * sockets // room, gpus + np.arange(len(hosts))]
    if joined:
        own = np.minimum(places * count // room, used - 1)
        topology.adapters = Adapters(nics, own, _towards(topology, nics))
    return topology


def _towards(topology: Topology, nics: np.ndarray) -> list[np.ndarray]:
    """For each node, the links on a shortest way to an adapter."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    source, target, nodes = topology.links["source"], topology.links["target"], len(topology.nodes)
    graph = csr_array((np.ones(len(source)), (source, target)), shape=(nodes, nodes))
    hops = dijkstra(graph, indices=nics, min_only=True)
    return [np.flatnonzero((source == node) & (hops[target] < hops[node])) for node in range(nodes)]
