"""Routes for any graph: all shortest paths, kept free of deadlock by virtual channels."""

import numpy as np

from eidola_par.errors import SettingError
from eidola_par.topology.graph import Topology, Wiring

_MOST_DISTANCES = 1 << 27
_MOST_CHANNELS = 127


def route_by_shortest_paths(wiring: Wiring) -> Topology:
    """A path crosses as few GPUs as it can, and then as few links."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    links, gpus, nodes = wiring.finish().links, wiring.gpus, len(wiring.nodes)
    if nodes * gpus > _MOST_DISTANCES:
        raise SettingError(f"GPUs x nodes is past the limit of {_MOST_DISTANCES:,}", "topology")
    source, target = links["source"], links["target"]
    cost = np.where(target < gpus, nodes, 1)
    once = np.unique(source * nodes + target, return_index=True)[1]
    backwards = csr_array((cost[once], (target[once], source[once])), shape=(nodes, nodes))
    distance = dijkstra(backwards, indices=np.arange(gpus)).T  # by node and destination
    height = dijkstra(backwards, indices=np.arange(gpus), unweighted=True, min_only=True)
    height = np.nan_to_num(height, posinf=0).astype(np.int64)

    exits = np.split(np.argsort(source), np.cumsum(np.bincount(source, minlength=nodes))[:-1])
    forwards = np.arange(nodes) >= gpus
    for node, out in enumerate(exits):
        out.sort()
        good = np.isfinite(distance[node]) & (
            distance[target[out]] + cost[out, None] == distance[node]
        )
        forwards[target[out][(good & (distance[target[out]] > 0)).any(axis=1)]] = True
        starts = np.flatnonzero(np.r_[True, (good[:, 1:] != good[:, :-1]).any(axis=0)])
        for first, end in zip(starts, [*starts[1:], gpus], strict=True):
            if good[:, first].any():
                wiring.route(node, first, end, gpus, out[good[:, first]][None, None, :])

    topology = wiring.finish()
    links = topology.links
    topology.nodes["tier"] = height
    links["buffer_bytes"][~forwards[target]] = 0
    links["rises"] = height[target] * nodes + target > height[source] * nodes + source
    links["levels"] = 1 + _most_valleys(links, exits, cost, distance)
    if (links["levels"] * links["virtual_channels"] > _MOST_CHANNELS).any():
        cause = f"keeping this graph free of deadlock needs over {_MOST_CHANNELS} virtual channels"
        raise SettingError(cause, "topology")
    return topology


def _most_valleys(
    links: np.ndarray, exits: list[np.ndarray], cost: np.ndarray, distance: np.ndarray
) -> int:
    """How often a route can turn from a falling link to a rising one.

    Within a level of virtual channels a packet only rises and then falls, so no cycle of waiting
    packets can form.
    """
    if not len(links):
        return 0
    widest = max(map(len, exits))
    padded = np.array([np.resize(out, widest) for out in exits])
    destination = np.arange(distance.shape[1])[:, None]
    valleys = np.zeros((2, *distance.shape), np.int16)  # by whether the packet came in rising
    for nearest in np.argsort(distance, axis=0)[1:]:
        node, out = nearest[:, None], padded[nearest]
        onward, rises = links["target"][out], links["rises"][out]
        here = distance[node, destination]
        good = np.isfinite(here) & (distance[onward, destination] + cost[out] == here)
        later = valleys[rises, onward, destination]
        valleys[1, node, destination] = (later * good).max(axis=1, keepdims=True)
        valleys[0, node, destination] = ((later + rises) * good).max(axis=1, keepdims=True)
    return int(valleys[1, : distance.shape[1]].max())
