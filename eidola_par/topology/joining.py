"""Fabrics put together: as planes side by side, and as servers with a network."""

import dataclasses

import numpy as np

from eidola_par.topology.graph import NETWORK, NODE, RULE, VIEW, Topology, check_link_count, shifted
from eidola_par.topology.routes import LAYER


def in_planes(one: Topology, planes: int) -> Topology:
    """Copies of a fabric's switches and links. A GPU may send on any."""
    whole = _copied(one, np.tile(np.arange(one.gpus), (planes, 1)), "plane")
    own = one.rules[one.rules["node"] < one.gpus]
    own["choice"], own["width"] = own["choice"] * planes + len(whole.choices), own["width"] * planes
    whole.rules = np.r_[own, whole.rules[whole.rules["node"] >= one.gpus]]
    whole.choices = np.r_[whole.choices, whole.choices.reshape(planes, -1).T.ravel()]
    return whole


def on_rails_only(rail: Topology, rails: int) -> Topology:
    """A copy of a fabric of servers for each place in a server, with no link between the copies."""
    whole = _copied(rail, np.arange(rail.gpus * rails).reshape(-1, rails).T, "rail")
    whole.slots, whole.is_rail_only = rail.slots.repeat(rails, axis=1), True
    return whole


def _copied(one: Topology, gpus: np.ndarray, stem: str) -> Topology:
    """`gpus` has a row for each copy: the GPUs that it joins."""
    check_link_count(len(gpus) * len(one.links))
    count, switches = int(gpus.max()) + 1, np.arange(one.gpus, len(one.nodes))
    names, rows, parts = [f"gpu{gpu}" for gpu in range(count)], np.zeros(count, np.int64), []
    for copy, own in enumerate(gpus):
        ids, rows[own] = np.r_[own, len(names) + switches - one.gpus], np.arange(one.gpus)
        names += [f"{stem}{copy}.{name}" for name in one.names[one.gpus :]]
        rules, first_link = shifted(one.rules, 0, copy * len(one.choices)), copy * len(one.links)
        rules["node"] = ids[rules["node"]]
        parts.append((_renumbered(one.links, ids, first_link), rules, one.choices + first_link))
    links, rules, choices = map(np.concatenate, zip(*parts, strict=True))
    rows = np.r_[rows, np.tile(switches, len(gpus))]
    return dataclasses.replace(
        one, gpus=count, names=names, nodes=one.nodes[rows], views=one.views[rows], links=links,
        rules=rules, choices=choices,
    )  # fmt: skip


def _renumbered(links: np.ndarray, node_ids: np.ndarray, first_link: int) -> np.ndarray:
    links = links.copy()
    links["source"], links["target"] = node_ids[links["source"]], node_ids[links["target"]]
    links["reverse"] += first_link
    return links


def join(servers: list[Topology], network: Topology | None) -> Topology:
    """One graph of servers and the network between them, with links and rules in node order."""
    fabrics = [*enumerate(servers), *([(NETWORK, network)] if network else [])]
    check_link_count(sum(len(fabric.links) for _, fabric in fabrics))
    homes = servers or [fabrics[0][1]]  # the fabrics that own the eidolons
    ids, far_layer = _node_ids(homes), len(servers[0].slots) if servers else 0
    gpus, eidolons = (sum(getattr(own, name) for own in homes) for name in ("gpus", "eidolons"))
    ends, end_of = _network_ends(homes, ids)
    if network and servers:
        ids.append(np.r_[ends, sum(map(len, ids)) + np.arange(len(network.nodes) - len(ends))])
    count = max(own.max() for own in ids) + 1
    nodes, views, names = np.zeros(count, NODE), np.zeros(count, VIEW), np.empty(count, object)
    parts, first_link, first_choice = [], 0, 0
    for (number, fabric), own in zip(fabrics, ids, strict=True):
        layer, new = (
            far_layer * (number == NETWORK),
            slice(fabric.gpus if servers and number == NETWORK else 0, None),
        )
        prefix = f"server{number}." if number != NETWORK and len(servers) > 1 else ""
        nodes[own[new]], views[own[new]] = fabric.nodes[new], fabric.views[new]
        names[own[new]] = [prefix + name for name in fabric.names[new]]
        if servers:
            nodes["server"][own[new]] = number
            nodes["mesh"][own[new]] = np.where(fabric.nodes["mesh"][new] >= 0, max(number, 0), -1)
        views["fabric"][own[new]], views["layer"][own[new]] = (
            number,
            fabric.views["layer"][new] + layer,
        )
        views["far_layer"][own] = fabric.views["layer"] + layer if number == NETWORK else far_layer
        views["far_layers"][own] = fabric.views["layers"] if number == NETWORK else 1
        links, rules, choices = (
            _renumbered(fabric.links, own, first_link),
            fabric.rules,
            fabric.choices,
        )
        if fabric.adapters:
            rules, choices = _with_ways_out(fabric, fabric.adapters.ways, far_layer)
        rules = shifted(rules, layer, first_choice)
        links["fabric"], rules["node"] = number, own[rules["node"]]
        parts.append((links, rules, choices + first_link))
        first_link, first_choice = first_link + len(links), first_choice + len(choices)

    names[:gpus] = [f"gpu{gpu}" for gpu in range(gpus)]
    slots, hosts = np.zeros((len(homes[0].slots), eidolons), np.int64), np.zeros(eidolons, np.int64)
    for fabric, own in zip(homes, ids, strict=False):
        slots[:, own[: fabric.eidolons]], hosts[own[: len(fabric.homes)]] = (
            fabric.slots,
            own[fabric.homes],
        )
    links, rules, choices = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((links["target"], links["source"]))
    renumbered, links = np.argsort(order), links[order]
    links["reverse"] = renumbered[links["reverse"]]
    return Topology(
        gpus, names.tolist(), nodes, views, links, rules[np.lexsort((rules["first"], rules["node"]))],
        renumbered[choices], np.vstack([slots, network.slots[:, end_of]]) if network and servers else slots,
        list(dict.fromkeys(note for _, fabric in fabrics for note in fabric.notes)),
        torus=fabrics[0][1].torus, homes=hosts, is_rail_only=bool(network and network.is_rail_only),
    )  # fmt: skip


def _node_ids(fabrics: list[Topology]) -> list[np.ndarray]:
    """The GPUs of all come first, then their hosts, then their switches."""
    counts = np.array([(f.gpus, f.eidolons - f.gpus, len(f.nodes) - f.eidolons) for f in fabrics])
    firsts = (counts.T.cumsum() - counts.T.ravel()).reshape(3, -1).T
    return [
        np.concatenate([np.arange(first, first + count) for first, count in zip(*row, strict=True)])
        for row in zip(firsts, counts, strict=True)
    ]


def _network_ends(servers: list[Topology], ids: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that the network joins, and which of them leads to each eidolon."""
    gpus = np.arange(sum(server.eidolons for server in servers))
    ends, end_of = list[int](), gpus.copy()
    for server, own in zip(servers, ids, strict=True):
        if server.adapters:
            end_of[own[: server.eidolons]] = len(ends) + server.adapters.of_eidolon
            ends += own[server.adapters.nodes].tolist()
    return np.array(ends) if ends else gpus, end_of


def _with_ways_out(
    server: Topology, ways: list[np.ndarray], layer: int
) -> tuple[np.ndarray, np.ndarray]:
    """Its rules and choices, with those that send everything for the network to an adapter."""
    rules, widths = np.zeros(len(ways), RULE), np.array(list(map(len, ways)))
    rules["node"], rules["end"], rules["stride"] = np.arange(len(ways)), LAYER, LAYER
    rules["choice"], rules["width"] = widths.cumsum() - widths, widths
    own = shifted(rules[widths > 0], layer, len(server.choices))
    return np.r_[server.rules, own], np.concatenate([server.choices, *ways])
