"""The `system.links` section: cables that differ from the rest, for good or for a time."""

import fnmatch

import numpy as np

from eidola_par.config.system import LinkChange, System
from eidola_par.config.units import LONGEST_PS
from eidola_par.errors import SettingError
from eidola_par.topology.graph import LINK_STATE, NETWORK, Topology, shifted
from eidola_par.topology.shortest import shortest_routes

_MOST_STATES = 1 << 24
_MOST_ROUTE_ENTRIES = 1 << 26

Timed = list[tuple[LinkChange, np.ndarray]]  # each with its links


def change_links(topology: Topology, system: System) -> None:
    timed: Timed = []
    for index, change in enumerate(system.links):
        try:
            chosen = _cables(topology, change)
            if (
                change.is_timed
                and change.bytes_per_s
                and topology.links["is_circuit"][chosen].any()
            ):
                raise SettingError("an optical circuit's bandwidth cannot change during a run")
        except SettingError as error:
            raise error.under("system", "links", index) from None
        if change.is_timed:
            timed.append((change, chosen))
            continue
        for name in ("bytes_per_s", "latency_ps", "energy_fj"):
            if (value := getattr(change, name)) is not None:
                topology.links[name][chosen] = value
    if timed:
        topology.link_states = _states(topology.links, timed)
        _reroute(topology, [own for own in timed if own[0].down], system.recovery.reroute_ps)


def _cables(topology: Topology, change: LinkChange) -> np.ndarray:
    links, names = topology.links, topology.names
    start, end = (_matching(names, pattern) for pattern in (change.start, change.end))
    chosen = start[links["source"]] & end[links["target"]]
    if not chosen.any():
        examples = ", ".join(["gpu0", *names[topology.eidolons :: 1 + len(names) // 4]])
        raise SettingError(
            f"no cable joins {change.start} and {change.end}; nodes have names like {examples}"
        )
    return np.flatnonzero(chosen | chosen[links["reverse"]])


def _matching(names: list[str], pattern: str) -> np.ndarray:
    pattern = f"gpu{pattern}" if pattern.isdecimal() else pattern.lower()
    found = set(fnmatch.filter(names, pattern))
    return np.array([name in found for name in names])


def _edges_ps(timed: Timed) -> np.ndarray:
    edges = {0} | {time_ps for change, _ in timed for time_ps in (change.at_ps, change.until_ps)}
    return np.array(sorted(edges - {LONGEST_PS}))


def _states(links: np.ndarray, timed: Timed) -> np.ndarray:
    """A link is down while any entry says so; otherwise its latest entry sets its rate."""
    ids, edges_ps = np.unique(np.concatenate([chosen for _, chosen in timed])), _edges_ps(timed)
    if len(ids) * len(edges_ps) > _MOST_STATES:
        cause = f"changed links x times is past the limit of {_MOST_STATES:,}"
        raise SettingError(cause, "system", "links")
    rates = links["bytes_per_s"][ids, None].repeat(len(edges_ps), axis=1)
    for change, chosen in sorted(timed, key=lambda own: own[0].down):
        during = slice(*np.searchsorted(edges_ps, [change.at_ps, change.until_ps]))
        rates[np.searchsorted(ids, chosen), during] = change.bytes_per_s or 0
    rows, columns = np.diff(rates, prepend=-1).nonzero()
    states = np.zeros(len(rows), LINK_STATE)
    states["link"], states["from_ps"] = ids[rows], edges_ps[columns]
    states["bytes_per_s"] = rates[rows, columns]
    return states


def _reroute(topology: Topology, failures: Timed, delay_ps: int) -> None:
    """Each set of failed links of a fabric gets a layer of shortest paths round them."""
    if not failures:
        return
    edges_ps, links = _edges_ps(failures), topology.links
    topology.epochs_ps = edges_ps + delay_ps * (edges_ps > 0)
    topology.reroutes = np.zeros((len(edges_ps), links["fabric"].max() + 2), np.int64)
    layers: dict[bytes, int] = {}
    for epoch, time_ps in enumerate(edges_ps):
        is_down = np.zeros(len(links), bool)
        for change, chosen in failures:
            is_down[chosen] |= change.at_ps <= time_ps < change.until_ps
        for fabric in np.unique(links["fabric"][is_down]).tolist():
            key = np.flatnonzero(is_down & (links["fabric"] == fabric)).tobytes()
            if key not in layers:
                layers[key] = _add_layer(topology, fabric, is_down)
            topology.reroutes[epoch, fabric] = layers[key]
    topology.rules = topology.rules[np.lexsort((topology.rules["first"], topology.rules["node"]))]


def _add_layer(topology: Topology, fabric: int, is_down: np.ndarray) -> int:
    links, layer = topology.links, len(topology.slots)
    own = links["fabric"] == fabric
    nodes, live = np.unique(links["source"][own]), np.flatnonzero(own & ~is_down)
    gpus, graph = nodes[nodes < topology.gpus], links[live]
    for end in ("source", "target"):
        graph[end] = np.searchsorted(nodes, graph[end])
    by_server = fabric == NETWORK and topology.is_rail_only
    routes = shortest_routes(
        graph, len(nodes), topology.nodes["server"][gpus] if by_server else gpus
    )
    rules = shifted(routes.rules, layer, len(topology.choices))
    rules["node"] = nodes[rules["node"]]
    slots = np.zeros(topology.gpus, np.int64)
    slots[gpus] = routes.slots
    topology.slots, topology.rules = (
        np.vstack([topology.slots, slots]),
        np.r_[topology.rules, rules],
    )
    topology.choices = np.r_[topology.choices, live[routes.choices]]
    links["levels"][own] = np.maximum(links["levels"][own], 1 + routes.valleys)
    if topology.slots.size + topology.choices.size > _MOST_ROUTE_ENTRIES:
        cause = f"routes round these failures need more than {_MOST_ROUTE_ENTRIES:,} entries"
        raise SettingError(cause, "system", "links")
    return layer
