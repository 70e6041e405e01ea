"""Fabrics put together: as planes side by side, and as servers with a network."""

import dataclasses

import numpy as np

from eidola_par.topology.graph import NETWORK, Topology, check_link_count, shifted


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
    gpus = network.gpus if network else servers[0].gpus
    far_layer = len(servers[0].slots) if servers else 0
    names = [f"gpu{gpu}" for gpu in range(gpus)]
    at_gpus, parts = [], []
    first_gpu = first_link = first_choice = 0
    for number, fabric in fabrics:
        offset, layer = (0, far_layer) if number == NETWORK else (first_gpu, 0)
        nodes, views, own = fabric.nodes.copy(), fabric.views.copy(), fabric.gpus
        ids = np.r_[offset + np.arange(own), len(names) + np.arange(len(nodes) - own)]
        prefix = f"server{number}." if number != NETWORK and len(servers) > 1 else ""
        names += [prefix + name for name in fabric.names[own:]]
        if servers:
            nodes["server"], nodes["mesh"][nodes["mesh"] >= 0] = number, max(number, 0)
        views["fabric"], views["layer"] = number, views["layer"] + layer
        views["far_layer"], views["far_layers"] = views["layer"], views["layers"]
        links = _renumbered(fabric.links, ids, first_link)
        rules = shifted(fabric.rules, layer, first_choice)
        links["fabric"], rules["node"] = number, ids[rules["node"]]
        at_gpus.append((nodes[:own], views[:own]))
        parts.append((nodes[own:], views[own:], links, rules, fabric.choices + first_link))
        first_gpu, first_link = first_gpu + own, first_link + len(links)
        first_choice += len(fabric.choices)

    nodes, views = map(np.concatenate, zip(*at_gpus[: len(servers) or 1], strict=True))
    for name in ("far_layer", "far_layers") if network else ():
        views[name] = at_gpus[-1][1][name]
    slots = [np.hstack([server.slots for server in servers])] if servers else []
    switches, switch_views, links, rules, choices = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((links["target"], links["source"]))
    renumbered, links = np.argsort(order), links[order]
    links["reverse"] = renumbered[links["reverse"]]
    return Topology(
        gpus, names, np.r_[nodes, switches], np.r_[views, switch_views], links,
        rules[np.lexsort((rules["first"], rules["node"]))], renumbered[choices],
        np.vstack(slots + ([network.slots] if network else [])),
        list(dict.fromkeys(note for _, fabric in fabrics for note in fabric.notes)),
        torus=fabrics[0][1].torus, is_rail_only=bool(network and network.is_rail_only),
    )  # fmt: skip
