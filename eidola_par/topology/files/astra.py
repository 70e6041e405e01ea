"""ASTRA-sim's network YAML: a ring, a switch or a full mesh in each dimension."""

import math
from pathlib import Path
from typing import Any

from eidola_par.config.document import Document
from eidola_par.config.fields import MOST_GPUS, as_list
from eidola_par.config.shapes import MOST_DIMENSIONS, Link
from eidola_par.config.system import Fabric
from eidola_par.errors import SettingError, suggest
from eidola_par.topology.graph import Topology
from eidola_par.topology.grids import Dimension, Joint, grid

_JOINTS: dict[str, Joint] = {"ring": "ring", "switch": "switch", "fullyconnected": "full"}
_KEYS = ("topology", "npus_count", "bandwidth", "latency")


class AstraFile:
    sets: tuple[str, ...] = ("bandwidth", "latency")

    def __init__(self, path: Path) -> None:
        document = Document(path)
        with document.locating():
            self.dimensions = _dimensions(document.data)
            self.gpus = math.prod(dimension.size for dimension in self.dimensions)
            if self.gpus > MOST_GPUS:
                raise SettingError(f"past the limit of {MOST_GPUS:,} GPUs", "npus_count")

    def build(self, gpus: int, fabric: Fabric) -> Topology:
        dimensions = [Dimension(d.size, d.joint, d.link.over(fabric.link)) for d in self.dimensions]
        routing = fabric.given_routing or fabric.routing.replace("ecmp", "dimension_order")
        topology = grid(
            gpus, dimensions, fabric.model_copy(update={"given_routing": routing}), None
        )
        topology.notes.append("Its GB/s are read as 10^9 B/s; ASTRA-sim computes with 2^30.")
        return topology


def _dimensions(data: dict[str, Any]) -> list[Dimension]:
    for key in data.keys() - set(_KEYS):
        raise SettingError(f"unknown key; {suggest(key, _KEYS)}", key)
    for key in _KEYS:
        if not data.get(key):
            raise SettingError("this key is missing", key)
        if not len(as_list(data[key])) == len(as_list(data["topology"])) <= MOST_DIMENSIONS:
            raise SettingError(f"give one entry for each dimension, up to {MOST_DIMENSIONS}", key)
    dimensions = []
    for kind, size, rate, latency in zip(*(as_list(data[key]) for key in _KEYS), strict=True):
        if (name := str(kind).lower()) not in _JOINTS:
            raise SettingError(f"unknown topology {kind!r}; {suggest(name, _JOINTS)}", "topology")
        if not isinstance(size, int) or size < 1:
            raise SettingError(f"{size!r} is not a whole number from 1 up", "npus_count")
        link = Link.read(bandwidth=f"{rate}GB/s", latency=f"{latency}ns")
        dimensions.append(Dimension(size, _JOINTS[name], link))
    return dimensions
