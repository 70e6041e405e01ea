"""Groups of switches, all linked within a group, and every two groups linked directly."""

import numpy as np

from eidola_par.config.shapes import Dragonfly
from eidola_par.config.system import Fabric
from eidola_par.errors import SettingError
from eidola_par.topology.graph import Topology, Wiring, check_link_count


def gpus_named(shape: Dragonfly) -> int | None:
    return shape.groups and shape.groups * shape.switches_per_group * shape.gpus_per_switch


def dragonfly(gpus: int, shape: Dragonfly, fabric: Fabric) -> Topology:
    each, size, switch = shape.gpus_per_switch, shape.switches_per_group, fabric.switch
    group_gpus, most_groups = each * size, size * shape.global_links + 1
    groups = shape.groups or -(-gpus // group_gpus)
    if groups > most_groups or gpus > groups * group_gpus:
        room = min(groups, most_groups) * group_gpus
        cause = f"this has room for {most_groups} groups, and here for {room:,} GPUs, not {gpus:,}"
        raise SettingError(cause, "topology")
    check_link_count(groups * size * (size - 1 + shape.global_links))
    wiring = Wiring(gpus)
    names = [f"group{group}.switch{index}" for group in range(groups) for index in range(size)]
    switches = wiring.add_switches(names, 1, switch)
    wiring.attach_gpus(switches, each, fabric.link, switch)
    local = wiring.connect_all(
        switches.reshape(groups, size), fabric.link, switch, switch.buffer_bytes
    )
    group, index = np.divmod(np.arange(len(switches)), size)
    near = local.reshape(-1, size, 1)
    wiring.route_round(switches, group * group_gpus, index, each, near)
    if groups > 1:
        far = _global_routes(wiring, switches.reshape(groups, size), local, shape, fabric)
        wiring.route_round(switches, 0, group, group_gpus, far)

    hops = 5 if fabric.routing in ("valiant", "ugal") else 3
    topology = wiring.finish(valleys=hops // 2)
    views = topology.views[gpus:]
    views["group"], views["groups"], views["group_gpus"] = group, groups, group_gpus
    return topology


def _global_routes(
    wiring: Wiring, switches: np.ndarray, local: np.ndarray, shape: Dragonfly, fabric: Fabric
) -> np.ndarray:
    """Lays the global links. Returns the links towards each group, by switch, group and choice."""
    groups, size = switches.shape
    copies = size * shape.global_links // (groups - 1)
    low, high = np.triu_indices(groups, 1)
    # A group's ports lead to the following groups in turn, as often as they last.
    ahead = (np.arange(groups) - np.arange(groups)[:, None] - 1) % groups
    ports = ahead[:, :, None] + np.arange(copies) * (groups - 1)
    gateways = np.minimum(ports // shape.global_links, size - 1)  # by group, other group and copy
    up = wiring.connect(
        switches[low[:, None], gateways[low, high]], switches[high[:, None], gateways[high, low]],
        shape.global_link.over(fabric.link), fabric.switch, (fabric.switch.buffer_bytes,) * 2,
    )  # fmt: skip
    across = np.zeros_like(gateways)
    across[low, high], across[high, low] = up, up + 1

    group, index = (part[:, None, None] for part in np.divmod(np.arange(switches.size), size))
    gateways, across = gateways.repeat(size, axis=0), across.repeat(size, axis=0)
    is_own = gateways == index
    # A switch with links of its own to a group uses only those.
    owned = is_own.sum(axis=2, keepdims=True)
    chosen = is_own.argmax(axis=2)[:, :, None] + np.arange(copies) % np.maximum(owned, 1)
    return np.where(
        owned, np.take_along_axis(across, chosen, axis=2), local[group, index, gateways]
    )
