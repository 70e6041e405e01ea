"""The graph of GPUs and switches, and the helper that topologies are wired with."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eidola_par.config.shapes import Link
from eidola_par.config.system import Switch
from eidola_par.errors import SettingError
from eidola_par.topology.routes import LAYER

MOST_LINKS = 1 << 23
MOST_CHANNELS = 127
NETWORK = -1  # as a `fabric`; that of a server has the server's number


def _words(*names: str) -> np.dtype:
    return np.dtype([(name, "i8") for name in names], align=True)


# GPUs are tier 0 and come first. GPUs with the same `mesh` >= 0 are all linked directly.
NODE = _words("tier", "server", "mesh", "latency_ps", "cut_through")

# Rules name GPUs by their addresses in a *layer*: an order in which one link leads to long runs of
# them. A node has some layers for its own fabric and, if that is a server's, some for the network.
# A dragonfly's switch also knows its group.
VIEW = _words(
    "fabric", "layer", "layers", "far_layer", "far_layers", "group", "groups", "group_gpus"
)

# One direction of a cable. The buffer is at its far end, and 0 means unlimited. A packet that
# arrives on a falling link and leaves on a rising one climbs to the next level of virtual channels.
# Within a level it only rises and then falls, so no cycle of waiting packets can form.
LINK = _words(
    "source", "target", "reverse", "bytes_per_s", "latency_ps", "payload_bytes", "header_bytes",
    "flit_bytes", "energy_fj", "buffer_bytes", "virtual_channels", "levels", "rises", "fabric",
    "is_circuit",
)  # fmt: skip

# At `node`, addresses from `first` up to `end` are reached in runs of `stride`, from `origin` on.
# Each run has `width` equally good links, listed in `choices` from `choice` on.
RULE = _words("node", "first", "end", "origin", "stride", "choice", "width")

# From a time on, a link has this rate; 0 while it is down.
LINK_STATE = _words("link", "from_ps", "bytes_per_s")


@dataclass
class Adapters:
    """Where a server meets the network, if its GPUs have no ports of their own on it."""

    nodes: np.ndarray
    of_eidolon: np.ndarray  # an index of `nodes`
    ways: list[np.ndarray]  # by node: the links towards the nearest


@dataclass
class Topology:
    """Its first nodes are eidolons: the GPUs, and then any hosts."""

    gpus: int
    names: list[str]
    nodes: np.ndarray
    views: np.ndarray
    links: np.ndarray
    rules: np.ndarray
    choices: np.ndarray
    slots: np.ndarray  # by layer and GPU: its address, less the layer's first
    notes: list[str] = field(default_factory=list)
    torus: tuple[int, ...] = ()  # its sizes, if the GPUs of each server, or all, are its points
    homes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # each eidolon's host
    adapters: Adapters | None = None
    is_rail_only: bool = False  # the network reaches a server, and its own fabric the GPU
    link_states: np.ndarray = field(default_factory=lambda: np.zeros(0, LINK_STATE))
    epochs_ps: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    # By epoch and fabric, the network last: the layer of its routes round failed links, or 0.
    reroutes: np.ndarray = field(default_factory=lambda: np.zeros((0, 1), np.int64))
    protocols: np.ndarray = field(default_factory=lambda: np.zeros(0))  # of servers; of the network

    @property
    def eidolons(self) -> int:
        return self.slots.shape[1]

    def are_pools(self, ids: np.ndarray) -> np.ndarray:
        return np.array(
            [i >= self.gpus and self.names[i].endswith("pool") for i in ids.tolist()], bool
        )

    def link_protocols(self) -> np.ndarray:
        """The row of `protocols` for each link."""
        return (self.links["fabric"] == NETWORK).astype(np.int64)


def shifted(rules: np.ndarray, layers: int, choices: int) -> np.ndarray:
    """Rules as they read behind so many other layers and choices."""
    rules = rules.copy()
    rules["choice"] += choices
    for name in ("first", "end", "origin"):
        rules[name] += layers * LAYER
    return rules


class Wiring:
    """Collects the nodes, cables and routes of one fabric. Every argument may be an array."""

    def __init__(self, gpus: int, slots: np.ndarray | None = None) -> None:
        self.gpus = gpus
        self.slots = np.atleast_2d(np.arange(gpus) if slots is None else slots)
        self.names = [f"gpu{gpu}" for gpu in range(gpus)]
        self.nodes = np.zeros(gpus, NODE)
        self.nodes["server"] = self.nodes["mesh"] = -1
        self._links: list[np.ndarray] = [np.zeros(0, LINK)]
        self._rules: list[np.ndarray] = [np.zeros(0, RULE)]
        self._choices: list[np.ndarray] = [np.zeros(0, np.int64)]
        self._link_count = self._choice_count = 0

    def add_switches(self, names: list[str], tier: int, switch: Switch) -> np.ndarray:
        row = (tier, -1, -1, switch.latency_ps, switch.forwarding == "cut_through")
        self.names += names
        self.nodes = np.concatenate([self.nodes, np.array([row] * len(names), NODE)])
        return np.arange(len(self.nodes) - len(names), len(self.nodes))

    def connect(
        self, lower: Any, upper: Any, link: Link, switch: Switch, buffers: tuple[Any, Any]
    ) -> np.ndarray:
        """Lays cables, with the input buffers of their lower and upper ends.

        Returns the links that lead up; the link that leads back down from each is one more.
        """
        for key, value in (("bandwidth", link.bytes_per_s), ("latency", link.latency_ps)):
            if value is None:
                raise SettingError("this key is missing", "link", key)
        lower, upper = np.broadcast_arrays(lower, upper)
        check_link_count(self._link_count + 2 * lower.size)
        up = self._link_count + 2 * np.arange(lower.size)
        pairs = np.zeros((lower.size, 2), LINK)
        pairs["source"] = np.stack([lower.ravel(), upper.ravel()], axis=1)
        pairs["target"] = pairs["source"][:, ::-1]
        pairs["reverse"] = up[:, None] + [1, 0]
        pairs["buffer_bytes"], pairs["rises"] = buffers[::-1], (1, 0)
        pairs["virtual_channels"], pairs["levels"] = switch.virtual_channels, 1
        for name in Link.model_fields:
            pairs[name] = getattr(link, name)
        self._links.append(pairs.ravel())
        self._link_count += pairs.size
        return up.reshape(lower.shape)

    def connect_all(
        self, nodes: np.ndarray, link: Link, switch: Switch, buffer_bytes: int
    ) -> np.ndarray:
        """Joins every two nodes of each row. Returns the links, by row, source and target."""
        rows, count = nodes.shape
        check_link_count(rows * count * (count - 1))
        low, high = np.triu_indices(count, 1)
        links = np.zeros((rows, count, count), np.int64)
        up = self.connect(nodes[:, low], nodes[:, high], link, switch, (buffer_bytes,) * 2)
        links[:, low, high], links[:, high, low] = up, up + 1
        return links

    def attach_gpus(self, switches: np.ndarray, each: int, link: Link, switch: Switch) -> None:
        """Hangs `each` GPUs on one switch after another, and routes between the two."""
        gpus = np.arange(self.gpus)
        up = self.connect(gpus, switches[gpus // each], link, switch, (0, switch.buffer_bytes))
        for layer, slots in enumerate(self.slots):
            self.route(gpus, 0, LAYER, LAYER, up[:, None, None], layer)
            self.route(switches[gpus // each], slots, slots + 1, 1, up[:, None, None] + 1, layer)

    def route(
        self, node: Any, first: Any, end: Any, stride: int, links: np.ndarray, layer: int = 0
    ) -> None:
        """Adds a rule for each node. `links` is indexed by node, run of GPUs and equal choice."""
        rules = np.zeros(len(links), RULE)
        rules["node"], rules["stride"], rules["width"] = node, stride, links.shape[2]
        rules["first"] = rules["origin"] = first
        rules["end"], rules["choice"] = end, np.arange(len(links)) * links[:1].size
        self._rules.append(shifted(rules[rules["first"] < end], layer, self._choice_count))
        self._choices.append(links.ravel())
        self._choice_count += links.size

    def route_the_rest(self, node: Any, first: Any, end: Any, links: np.ndarray) -> None:
        """Sends GPUs outside a range to any of `links`, indexed by node and choice."""
        self.route(node, 0, first, LAYER, links[:, None, :])
        self.route(node, end, LAYER, LAYER, links[:, None, :])

    def route_round(self, node: Any, base: Any, own: Any, stride: int, links: np.ndarray) -> None:
        """To the runs of GPUs from `base` on, less each node's own run."""
        runs = links.shape[1]
        later = links[np.arange(len(links))[:, None], (own[:, None] + 1 + np.arange(runs)) % runs]
        self.route(node, base, base + own * stride, stride, links)
        self.route(node, base + (own + 1) * stride, base + runs * stride, stride, later)

    def finish(self, valleys: int = 0) -> Topology:
        """`valleys` is how often a route can turn from a falling link to a rising one."""
        links, rules, choices = map(np.concatenate, (self._links, self._rules, self._choices))
        links["levels"] = 1 + valleys
        views = np.zeros(len(self.nodes), VIEW)
        views["layers"] = 1
        return Topology(self.gpus, self.names, self.nodes, views, links, rules, choices, self.slots)


def check_link_count(links: int) -> None:
    if links > MOST_LINKS:
        raise SettingError(f"this needs more than the limit of {MOST_LINKS:,} links", "topology")
