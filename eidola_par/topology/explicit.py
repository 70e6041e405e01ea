"""A graph that the user lists cable by cable."""

import re

from eidola_par.config.shapes import LinkList
from eidola_par.config.system import Fabric
from eidola_par.errors import SettingError
from eidola_par.topology.graph import Topology, Wiring
from eidola_par.topology.shortest import route_by_shortest_paths


def _gpu_number(name: str) -> int | None:
    match = re.fullmatch(r"(?:gpu[ _-]?)?(\d{1,9})", name.lower())
    return int(match[1]) if match else None


def gpus_named(shape: LinkList) -> int:
    numbers = [_gpu_number(name) for cable in shape.links for name in (cable.start, cable.end)]
    if all(number is None for number in numbers):
        raise SettingError("no link names a GPU, like gpu0", "topology", "links")
    return 1 + max(number for number in numbers if number is not None)


def link_list(gpus: int, shape: LinkList, fabric: Fabric) -> Topology:
    """Cables to GPUs past the last are left out, so that part of a server can be used."""
    wiring = Wiring(gpus)
    ends = [name.lower() for cable in shape.links for name in (cable.start, cable.end)]
    names = list(dict.fromkeys(name for name in ends if _gpu_number(name) is None))
    switches = dict(zip(names, wiring.add_switches(names, 1, fabric.switch), strict=True))

    def node_of(name: str) -> int | None:
        number = _gpu_number(name)
        return switches[name.lower()] if number is None else number if number < gpus else None

    for index, cable in enumerate(shape.links):
        start, end = node_of(cable.start), node_of(cable.end)
        if start is None or end is None:
            continue
        if start == end:
            raise SettingError("a link must join two different nodes", "topology", "links", index)
        buffers = (fabric.switch.buffer_bytes,) * 2
        wiring.connect([start] * cable.count, end, cable.over(fabric.link), fabric.switch, buffers)
    return route_by_shortest_paths(wiring)
