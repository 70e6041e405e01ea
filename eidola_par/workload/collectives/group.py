"""The GPUs of a collective, and what joins them."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np

from eidola_par.topology.graph import NETWORK
from eidola_par.topology.paths import walk
from eidola_par.topology.routes import wire_bytes
from eidola_par.workload.program import Builder

MOST_RINGS = 32
_SAMPLED_MEMBERS, _SAMPLED_FLOWS = 5, 256
_LARGEST_MESH_OF_RINGS = 17


@dataclass
class Group:
    """Members are known by their positions; a root is position 0."""

    members: np.ndarray
    address: int  # of the count and the members, in the constants
    servers: list[np.ndarray]  # the positions in each
    server_of: np.ndarray
    is_mesh: bool  # within servers
    is_pcie: bool  # the same
    on_one_switch: bool  # the same
    local_bytes_per_s: float  # of payload, from one member to the others of its server
    network_bytes_per_s: float
    torus: tuple[int, ...]  # its sizes, if the members are all the points of one, in order

    @property
    def rails(self) -> int:
        """The adapters that every server has in the group."""
        return min(*map(len, self.servers), MOST_RINGS)

    @property
    def grid(self) -> np.ndarray | None:
        """Positions by server and rail, if every server has equally many."""
        return np.array(self.servers) if len(set(map(len, self.servers))) == 1 else None

    def rings(self, most: int) -> np.ndarray:
        """Orders of the positions that between them use every link and adapter; each starts at 0."""
        if len(self.servers) == 1:
            count = len(self.members)
            in_turn = not self.is_mesh or most == 1 or not 2 < count <= _LARGEST_MESH_OF_RINGS
            orders = np.arange(count)[None, :] if in_turn else _mesh_rings(count)
        else:
            orders = np.array([self._across_servers(rail) for rail in range(min(most, self.rails))])
        return np.array([np.roll(order, -int(order.argmin())) for order in orders])

    def _across_servers(self, rail: int) -> np.ndarray:
        """Every other server is crossed backwards, so a ring enters on the rail that it left by."""
        paths = [self.path(server, rail) for server in range(len(self.servers))]
        return np.concatenate(
            [path[::-1] if index % 2 else path for index, path in enumerate(paths)]
        )

    def path(self, server: int, rail: int) -> np.ndarray:
        """Through a server from one rail. In a mesh, each rail's path has links of its own."""
        own = self.servers[server]
        return own[(rail + (_zigzag(len(own)) if self.is_mesh else np.arange(len(own)))) % len(own)]


def _zigzag(count: int) -> np.ndarray:
    turn = np.arange(count)
    return np.where(turn % 2, (turn + 1) // 2, -turn // 2)


@cache
def _mesh_rings(count: int) -> np.ndarray:
    """Walecki's cycles: each link is in one of them, or in two if the count is even."""
    paths = (np.arange(count - 1)[:, None] + _zigzag(count - 1)) % (count - 1)
    paths = paths if count % 2 else np.r_[paths, paths[:, ::-1]]
    return np.c_[np.zeros(len(paths), int), paths + 1]


def make_group(builder: Builder, members: tuple[int, ...]) -> Group:
    gpus, topology = np.array(members), builder.topology
    nodes = topology.nodes[gpus]
    by_server = defaultdict(list)
    for position, server in enumerate(nodes["server"].tolist()):
        by_server[server].append(position)
    servers = [np.array(positions) for positions in by_server.values()]
    server_of = np.zeros(len(gpus), np.int64)
    for index, positions in enumerate(servers):
        server_of[positions] = index

    def first_links(source: int, targets: np.ndarray) -> tuple[np.ndarray, int]:
        """The ports that lead to some GPUs, and the most hops to any."""
        tags = np.arange(max(len(targets), _SAMPLED_FLOWS))
        ends = np.full(len(tags), gpus[source]), np.resize(gpus[targets], len(tags))
        hops = list(walk(topology, 0, *ends, tags))
        return topology.links[np.unique(hops[0][1]) if hops else []], len(hops)

    def rate(links: np.ndarray) -> float:
        share = links["payload_bytes"] / wire_bytes(links, links["payload_bytes"])
        return float((share * links["bytes_per_s"]).sum())

    # The median, so that one slow link holds up only the transfers that cross it.
    largest = max(servers, key=len)
    sampled = largest[:: -(-len(largest) // _SAMPLED_MEMBERS)]
    local = [first_links(source, largest) for source in sampled]
    other = min(servers, key=lambda own: own is largest)[:1]
    remote = (
        [rate(first_links(source, other)[0]) for source in sampled] if len(servers) > 1 else [0]
    )
    is_whole = np.array_equal(gpus - gpus[0], np.arange(math.prod(topology.torus)))
    switches = {int(node) for links, _ in local for node in links["target"]}
    return Group(
        gpus, builder.constants(np.r_[len(gpus), gpus]), servers, server_of,
        torus=topology.torus * (is_whole and len(servers) == 1), is_mesh=bool((nodes["mesh"] >= 0).all()),
        is_pcie=bool(builder.settings.system.host),
        on_one_switch=not builder.settings.system.host and all(hops == 2 for _, hops in local)
        and len(switches) == 1 and min(switches) >= topology.gpus
        and not topology.protocols["connects"][int(topology.views["fabric"][gpus[0]] == NETWORK)],
        local_bytes_per_s=float(np.median([rate(links) for links, _ in local])) or np.inf,
        network_bytes_per_s=float(np.median(remote)) or np.inf,
    )  # fmt: skip
