"""The `system.links` section: changes to some cables of any topology."""

import fnmatch

import numpy as np

from eidola_par.config.system import LinkChange
from eidola_par.errors import SettingError
from eidola_par.topology.graph import Topology


def change_links(topology: Topology, changes: list[LinkChange]) -> None:
    links = topology.links
    for index, change in enumerate(changes):
        start, end = (_matching(topology.names, pattern) for pattern in (change.start, change.end))
        chosen = start[links["source"]] & end[links["target"]]
        if not chosen.any():
            switches = ", ".join(
                dict.fromkeys(topology.names[topology.gpus :][:: 1 + len(topology.names) // 4])
            )
            cause = f"no cable joins {change.start} and {change.end}; nodes have names like gpu0"
            raise SettingError(cause + f", {switches}" * bool(switches), "system", "links", index)
        chosen |= chosen[links["reverse"]]
        for name in ("bytes_per_s", "latency_ps"):
            if (value := getattr(change, name)) is not None:
                links[name][chosen] = value


def _matching(names: list[str], pattern: str) -> np.ndarray:
    pattern = f"gpu{pattern}" if pattern.isdecimal() else pattern.lower()
    found = set(fnmatch.filter(names, pattern))
    return np.array([name in found for name in names])
