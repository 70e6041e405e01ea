"""The graph of GPUs and switches, and the helper that topologies are wired with."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eidola_par.config.system import Link, Switch
from eidola_par.errors import SettingError

MOST_LINKS = 1 << 23
MOST_SLOTS = 1 << 32


def _words(*names: str) -> np.dtype:
    return np.dtype([(name, "i8") for name in names])


# GPUs are tier 0 and come first. GPUs with the same `mesh` >= 0 are all linked directly.
# A switch with `by_slot` routes on where a GPU is plugged in, which on rails is not its number.
NODE = _words("tier", "server", "mesh", "latency_ps", "cut_through", "by_slot")

# One direction of a cable. The buffer is at its far end, and 0 means unlimited. A packet that
# arrives on a falling link and leaves on a rising one climbs to the next level of virtual channels.
LINK = _words(
    "source", "target", "reverse", "bytes_per_s", "latency_ps", "payload_bytes", "header_bytes",
    "flit_bytes", "buffer_bytes", "virtual_channels", "levels", "rises",
)  # fmt: skip

# At `node`, GPUs from `first` up to `end` are reached in runs of `stride`, counted from `origin`.
# Each run has `width` equally good links, listed in `choices` from `choice` on.
RULE = _words("node", "first", "end", "origin", "stride", "choice", "width")


@dataclass
class Topology:
    gpus: int
    names: list[str]
    nodes: np.ndarray
    links: np.ndarray
    rules: np.ndarray
    choices: np.ndarray
    slots: np.ndarray
    notes: list[str] = field(default_factory=list)


class Wiring:
    """Collects the nodes, cables and routes of one fabric. Every argument may be an array."""

    def __init__(self, gpus: int, slots: np.ndarray | None = None) -> None:
        self.gpus, self._is_shuffled = gpus, slots is not None
        self.slots = np.arange(gpus) if slots is None else slots
        self.span = int(self.slots.max()) + 1
        self.names = [f"gpu{gpu}" for gpu in range(gpus)]
        self.nodes = np.zeros(gpus, NODE)
        self.nodes["server"] = self.nodes["mesh"] = -1
        self._links: list[np.ndarray] = [np.zeros(0, LINK)]
        self._rules: list[np.ndarray] = [np.zeros(0, RULE)]
        self._choices: list[np.ndarray] = [np.zeros(0, np.int64)]
        self._link_count = self._choice_count = 0

    def add_switches(self, names: list[str], tier: int, switch: Switch) -> np.ndarray:
        row = (
            tier,
            -1,
            -1,
            switch.latency_ps,
            switch.forwarding == "cut_through",
            self._is_shuffled,
        )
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

    def route(self, node: Any, first: Any, end: Any, stride: int, links: np.ndarray) -> None:
        """Adds a rule for each node. `links` is indexed by node, run of GPUs and equal choice."""
        rules = np.zeros(len(links), RULE)
        rules["node"], rules["stride"], rules["width"] = node, stride, links.shape[2]
        rules["first"] = rules["origin"] = first
        rules["end"] = np.minimum(end, self.span)
        rules["choice"] = self._choice_count + np.arange(len(links)) * links[:1].size
        self._rules.append(rules[rules["first"] < rules["end"]])
        self._choices.append(links.ravel())
        self._choice_count += links.size

    def route_the_rest(self, node: Any, first: Any, end: Any, links: np.ndarray) -> None:
        """Sends GPUs outside a range to any of `links`, indexed by node and choice."""
        self.route(node, 0, first, self.span, links[:, None, :])
        self.route(node, end, self.span, self.span, links[:, None, :])

    def finish(self) -> Topology:
        links, rules, choices = map(np.concatenate, (self._links, self._rules, self._choices))
        return Topology(self.gpus, self.names, self.nodes, links, rules, choices, self.slots)


def check_link_count(links: int) -> None:
    if links > MOST_LINKS:
        raise SettingError(f"this needs more than the limit of {MOST_LINKS:,} links", "topology")


def join(gpus: int, servers: list[Topology], network: Topology | None) -> Topology:
    """One graph of servers and the network between them, with links and rules in node order."""
    whole = Wiring(gpus, network.slots if network else None).finish()
    parts: list[tuple[np.ndarray, ...]] = []
    first_gpu = first_link = first_choice = 0
    for server, fabric in [*enumerate(servers), *([(-1, network)] if network else [])]:
        offset = first_gpu if server >= 0 else 0
        switches = fabric.nodes[fabric.gpus :].copy()
        switches["server"] = server
        ids = np.r_[offset + np.arange(fabric.gpus), len(whole.names) + np.arange(len(switches))]
        prefix = f"server{server}." if server >= 0 and len(servers) > 1 else ""
        whole.names += [prefix + name for name in fabric.names[fabric.gpus :]]
        whole.notes += [note for note in fabric.notes if note not in whole.notes]
        if server >= 0 or not servers:
            own = whole.nodes[offset : offset + fabric.gpus]
            own[:] = fabric.nodes[: fabric.gpus]
            own["server"] = server
            own["mesh"][own["mesh"] >= 0] = max(server, 0)
        links, rules = fabric.links.copy(), fabric.rules.copy()
        links["source"], links["target"] = ids[links["source"]], ids[links["target"]]
        links["reverse"] += first_link
        rules["node"] = ids[rules["node"]]
        rules["choice"] += first_choice
        for name in ("first", "end", "origin"):
            rules[name] += offset
        if server < 0 and servers:
            rules = _leave_servers_alone(rules, whole.nodes["server"])
        parts.append((switches, links, rules, fabric.choices + first_link))
        first_gpu += fabric.gpus
        first_link += len(links)
        first_choice += len(fabric.choices)
        check_link_count(first_link)

    switches, links, rules, choices = (np.concatenate(table) for table in zip(*parts, strict=True))
    order = np.lexsort((links["target"], links["source"]))
    renumbered = np.argsort(order)
    whole.nodes = np.concatenate([whole.nodes, switches])
    whole.links = links[order]
    whole.links["reverse"] = renumbered[whole.links["reverse"]]
    whole.rules = rules[np.lexsort((rules["first"], rules["node"]))]
    whole.choices = renumbered[choices]
    return whole


def _leave_servers_alone(rules: np.ndarray, server_of: np.ndarray) -> np.ndarray:
    """Cuts a GPU's own server out of its network rules."""
    at_gpu = rules["node"] < len(server_of)
    below, above = rules[at_gpu], rules[at_gpu]
    server = server_of[below["node"]]
    below["end"] = np.minimum(below["end"], np.searchsorted(server_of, server))
    above["first"] = np.maximum(above["first"], np.searchsorted(server_of, server, "right"))
    rules = np.concatenate([rules[~at_gpu], below, above])
    return rules[rules["first"] < rules["end"]]
