"""Folded Clos networks of one to three tiers: a lone switch and fat trees."""

from dataclasses import dataclass

import numpy as np

from eidola_par.config.shapes import FatTree, Link
from eidola_par.config.system import Fabric, Switch
from eidola_par.errors import SettingError
from eidola_par.topology.graph import Topology, Wiring
from eidola_par.topology.joining import on_rails_only


@dataclass
class Tier:
    """A tier of switches, and the links down from it."""

    down: int  # nodes below each switch
    parents: int  # switches of this tier above each of those nodes
    link: Link
    switch: Switch
    bundle: int = 1  # parallel links to each


def one_switch(gpus: int, fabric: Fabric) -> Topology:
    return clos(gpus, [Tier(gpus, 1, fabric.link, fabric.switch)])


def fat_tree(gpus: int, shape: FatTree, fabric: Fabric, per_server: int | None) -> Topology:
    if shape.kind != "fat_tree" and "rails" in shape.model_fields_set:
        raise SettingError(f"this has no effect on {shape.kind}", "topology", "rails")
    on_rails = shape.rails or shape.kind != "fat_tree"
    if on_rails and not per_server:
        raise SettingError("rails need servers: this must be a network, with a `node`", "topology")
    if shape.kind != "rail_only":
        return _tree(gpus, shape, fabric, per_server if on_rails else None)
    assert per_server
    if gpus % per_server:
        raise SettingError(f"rail_only needs whole servers, of {per_server} GPUs", "topology")
    servers = gpus // per_server
    fits = servers <= shape.radix and not shape.tiers
    rail = one_switch(servers, fabric) if fits else _tree(servers, shape, fabric, None)
    return on_rails_only(rail, per_server)


def _tree(gpus: int, shape: FatTree, fabric: Fabric, rails: int | None) -> Topology:
    radix = shape.radix
    uplinks = radix / (1 + shape.oversubscription)
    if radix % 2 or abs(uplinks - round(uplinks)) > 0.01 or uplinks < 0.5:
        raise SettingError(
            f"a radix of {radix} must be even and split into whole ports down and up at "
            f"{shape.oversubscription:g} to 1", "topology", "radix",
        )  # fmt: skip
    up, half = round(uplinks), radix // 2
    shapes = {2: [(radix, up)], 3: [(half, up), (radix, half)]}
    capacity = {2: (radix - up) * radix, 3: (radix - up) * half * radix}
    slots = _on_rails(gpus, rails, radix - up) if rails else None
    needed = gpus if slots is None else slots.max() + 1
    tiers = shape.tiers or (2 if needed <= capacity[2] else 3)
    if needed > capacity[tiers]:
        raise SettingError(
            f"{tiers} tiers of radix {radix} hold at most {capacity[tiers]:,} GPUs, not {gpus:,}",
            "topology", "radix",
        )  # fmt: skip
    counts = [(radix - up, 1), *shapes[tiers]]
    return clos(
        gpus, [Tier(down, above, fabric.link, fabric.switch) for down, above in counts], slots
    )


def _on_rails(gpus: int, per_server: int, leaf_ports: int) -> np.ndarray:
    """Each leaf takes the same GPU of as many servers as it has ports."""
    server, rail = np.divmod(np.arange(gpus), per_server)
    return (server // leaf_ports * per_server + rail) * leaf_ports + server % leaf_ports


def clos(gpus: int, tiers: list[Tier], slots: np.ndarray | None = None) -> Topology:
    """Fills the tiers in order, and leaves out the switches that no path would cross."""
    wiring = Wiring(gpus, slots)
    kinds = {1: ["switch"], 2: ["leaf", "spine"], 3: ["leaf", "agg", "core"]}[len(tiers)]
    # The nodes of a tier stand in blocks; those of a block reach the same `span` of GPUs.
    below, span, lower_buffer = np.arange(gpus)[:, None], 1, 0
    for level, (tier, kind) in enumerate(zip(tiers, kinds, strict=True), 1):
        if len(below) == 1 and level > 1:
            break
        places = wiring.slots[0] if level == 1 else np.arange(len(below))
        blocks, peers = places.max() // tier.down + 1, below.shape[1]
        names = [f"{kind}{index}" for index in range(blocks * peers * tier.parents)]
        above = wiring.add_switches(names, level, tier.switch).reshape(blocks, peers, tier.parents)
        parents = above[places // tier.down].repeat(tier.bundle, axis=2)
        buffers = (lower_buffer, tier.switch.buffer_bytes)
        up = wiring.connect(below[:, :, None], parents, tier.link, tier.switch, buffers)

        own = span if level > 1 else 0  # a GPU sends everything up
        first = np.arange(len(below)).repeat(peers) * own
        wiring.route_the_rest(below.ravel(), first, first + own, up.reshape(below.size, -1))
        children = np.zeros(blocks * tier.down, np.int64)  # no route leads to an empty place
        children[places] = np.arange(len(below))
        down = (up + 1)[children].reshape(blocks, tier.down, -1, tier.bundle).swapaxes(1, 2)
        first = np.arange(blocks).repeat(peers * tier.parents) * span * tier.down
        down = down.reshape(above.size, tier.down, tier.bundle)
        wiring.route(above.ravel(), first, first + span * tier.down, span, down)
        below, span, lower_buffer = above.reshape(blocks, -1), span * tier.down, buffers[1]
    return wiring.finish()
