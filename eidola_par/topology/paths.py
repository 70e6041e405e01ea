"""Follows many flows through the routes at once, before the run."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from eidola_par.errors import SettingError
from eidola_par.topology.graph import Topology
from eidola_par.topology.routes import LAYER, choice_of, layer_of, mix, wire_bytes


def node_salts(seed: int, nodes: Any) -> Any:
    """What each node adds to a flow's hash, so that nodes choose independently."""
    return mix(mix(seed >> 31, seed), nodes)


def walk(
    topology: Topology, seed: int, sources: np.ndarray, targets: np.ndarray, tags: Any
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each hop, the flows that are still travelling and the links that they take."""
    rules = topology.rules
    span = len(topology.slots) * LAYER
    starts = rules["node"] * span + rules["first"]
    hashes = mix(mix(sources, targets), tags)
    flows = np.flatnonzero(sources != targets)
    at = sources[flows]
    while len(flows):
        target, view, draws = (
            targets[flows],
            topology.views[at],
            mix(hashes[flows], node_salts(seed, at)),
        )
        layer = layer_of(view, topology.views["fabric"][target] != view["fabric"], draws)
        address = layer * LAYER + topology.slots[layer, target]
        found = np.searchsorted(starts, at * span + address, "right") - 1
        rule = rules[found] if len(rules) else np.zeros(len(at), rules.dtype)
        lost = (found < 0) | (rule["node"] != at) | (rule["end"] <= address)
        if lost.any():
            flow = flows[lost.argmax()]
            raise SettingError(f"no path leads from GPU {sources[flow]} to GPU {targets[flow]}")
        links = topology.choices[choice_of(rule, address, draws)]
        yield flows, links
        at = topology.links["target"][links]
        flows, at = flows[at != target], at[at != target]


def check_paths(topology: Topology, sources: np.ndarray, targets: np.ndarray) -> None:
    for _ in walk(topology, 0, sources, targets, 0):
        pass


def unloaded_ps(
    topology: Topology, seed: int, sources: np.ndarray, targets: np.ndarray, tags: Any,
    payload_bytes: int = 0,
) -> np.ndarray:  # fmt: skip
    """The time that a packet takes through an empty fabric."""
    total_ps = np.zeros(len(sources), np.int64)
    for flows, taken in walk(topology, seed, sources, targets, tags):
        link = topology.links[taken]
        total_ps[flows] += wire_bytes(link, payload_bytes) * 10**12 // link["bytes_per_s"]
        total_ps[flows] += link["latency_ps"] + topology.nodes["latency_ps"][link["target"]]
    return total_ps
