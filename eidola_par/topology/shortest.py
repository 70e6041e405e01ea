"""Routes for any graph: all shortest paths, kept free of deadlock by virtual channels.

A path crosses as few GPUs as it can, and then as few links. GPUs that hang on the same nodes are
one *goal*, with neighbouring addresses, and distances are found once for each goal.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from eidola_par.errors import SettingError
from eidola_par.topology.graph import RULE, Topology, Wiring
from eidola_par.topology.routes import LAYER

_MOST_DISTANCES = 1 << 27


@dataclass
class Routes:
    slots: np.ndarray
    rules: np.ndarray
    choices: np.ndarray
    forwards: np.ndarray  # by node
    valleys: int


def route_by_shortest_paths(wiring: Wiring) -> Topology:
    from scipy.sparse.csgraph import dijkstra

    topology, gpus, nodes = wiring.finish(), wiring.gpus, len(wiring.nodes)
    links = topology.links
    source, target = links["source"], links["target"]
    graph = _graph(target, source, np.ones(len(links)), nodes)
    height = dijkstra(graph, indices=np.arange(gpus), min_only=True)
    topology.nodes["tier"] = height = np.nan_to_num(height, posinf=0).astype(np.int64)
    links["rises"] = height[target] * nodes + target > height[source] * nodes + source
    routes = shortest_routes(links, nodes, np.arange(gpus))
    links["buffer_bytes"][~routes.forwards[target]], links["levels"] = 0, 1 + routes.valleys
    topology.slots, topology.rules, topology.choices = (
        routes.slots[None],
        routes.rules,
        routes.choices,
    )
    return topology


def _graph(start: np.ndarray, end: np.ndarray, cost: np.ndarray, nodes: int) -> object:
    from scipy.sparse import csr_array

    once = np.unique(start * nodes + end, return_index=True)[1]
    return csr_array((cost[once], (start[once], end[once])), shape=(nodes, nodes))


def shortest_routes(links: np.ndarray, nodes: int, homes: np.ndarray) -> Routes:
    """A packet for a GPU has arrived once it reaches any GPU of the same home."""
    from scipy.sparse.csgraph import dijkstra

    gpus, source, target = len(homes), links["source"], links["target"]
    into: dict[int, list[int]] = defaultdict(list)
    for link in np.flatnonzero(target < gpus).tolist():
        into[homes[target[link]]].append(link)
    last_links = [into[home] for home in homes]
    goals: dict[frozenset[int], int] = {}
    goal_of = np.array([goals.setdefault(frozenset(source[own]), len(goals)) for own in last_links])
    if nodes * len(goals) > _MOST_DISTANCES:
        cause = f"nodes x differently attached GPUs is past the limit of {_MOST_DISTANCES:,}"
        raise SettingError(cause, "topology")
    slots = goal_of.argsort(kind="stable").argsort()
    bounds = np.r_[0, np.bincount(goal_of).cumsum()]
    goal, doors = np.array([(g, n) for own, g in goals.items() for n in own], int).reshape(-1, 2).T
    cost = np.where(target < gpus, nodes, 1)
    backwards = _graph(
        np.r_[target, nodes + goal], np.r_[source, doors], np.r_[cost, np.ones_like(goal)],
        nodes + len(goals),
    )  # fmt: skip
    distance = dijkstra(backwards, indices=nodes + np.arange(len(goals)))[:, :nodes].T.copy()

    exits = np.split(
        source.argsort(kind="stable"), np.bincount(source, minlength=nodes).cumsum()[:-1]
    )
    forwards, parts = np.arange(nodes) >= gpus, [_last_hops(source, last_links, slots)]
    for node, out in enumerate(exits):
        good = np.isfinite(distance[node]) & (
            distance[target[out]] + cost[out, None] == distance[node]
        )
        forwards[target[out][good.any(axis=1)]] = True
        starts = np.flatnonzero(np.r_[True, (good[:, 1:] != good[:, :-1]).any(axis=0)])
        runs, taken = good[:, starts].T.nonzero()
        edges = bounds[np.r_[starts, len(goals)]]
        parts.append(
            (
                np.full(len(starts), node),
                edges[:-1],
                edges[1:],
                np.bincount(runs, minlength=len(starts)),
                out[taken],
            )
        )
    *columns, choices = map(np.concatenate, zip(*parts, strict=True))
    rules = np.zeros(len(columns[0]), RULE)
    rules["node"], rules["first"], rules["end"], rules["width"] = columns
    rules["origin"], rules["stride"] = rules["first"], LAYER
    rules["choice"] = rules["width"].cumsum() - rules["width"]
    inner = forwards | (np.bincount(source, 1 - links["rises"], nodes) > 0)
    valleys = _most_valleys(links, gpus, exits, cost, distance, np.flatnonzero(inner))
    return Routes(slots, rules[rules["width"] > 0], choices, forwards, valleys)


def _last_hops(
    source: np.ndarray, last_links: list[list[int]], slots: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The node, first address, end, width and links of the rules that lead to one GPU."""
    links = np.array([link for own in last_links for link in own], np.int64)
    keys = source[links] * LAYER + slots.repeat(list(map(len, last_links)))
    distinct, widths = np.unique(keys, return_counts=True)
    nodes, firsts = np.divmod(distinct, LAYER)
    return nodes, firsts, firsts + 1, widths, links[keys.argsort(kind="stable")]


def _most_valleys(
    links: np.ndarray, gpus: int, exits: list[np.ndarray], cost: np.ndarray, distance: np.ndarray,
    inner: np.ndarray,
) -> int:  # fmt: skip
    """How often a route can turn from a falling link to a rising one."""
    if not len(links):
        return 0
    widest = max(map(len, exits))
    padded = np.array([np.resize(out, widest) for out in exits])
    goal = np.arange(distance.shape[1])[:, None]
    rises_to_gpu = np.bincount(
        links["source"], links["rises"] * (links["target"] < gpus), len(exits)
    )
    valleys = np.zeros((2, *distance.shape), np.int16)  # by whether the packet came in rising
    for nearest in inner[np.argsort(distance[inner], axis=0)]:
        node, out = nearest[:, None], padded[nearest]
        onward, rises = links["target"][out], links["rises"][out]
        here = distance[node, goal]
        good = np.isfinite(here) & (distance[onward, goal] + cost[out] == here)
        later = valleys[rises, onward, goal]
        valleys[1, node, goal] = (later * good).max(axis=1, keepdims=True)
        last = (here == 1) & (rises_to_gpu[node] > 0)
        valleys[0, node, goal] = ((later + rises) * good).max(axis=1, keepdims=True) + last
    return int(valleys[1].max())
