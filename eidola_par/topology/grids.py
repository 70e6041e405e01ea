"""GPUs or switches at the points of a grid: rings, tori, meshes, HyperX and the full mesh.

Layer k has dimension k as the highest digit of an address, so it mends that dimension first.
Dimension order is layer 0 alone, and all layers together offer every shortest step.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from eidola_par.config.fields import MOST_GPUS
from eidola_par.config.shapes import Grid, Link
from eidola_par.config.system import Fabric
from eidola_par.errors import SettingError
from eidola_par.topology.graph import Topology, Wiring

Joint = Literal["ring", "line", "full", "switch"]
_JOINTS: dict[str, Joint] = {"ring": "ring", "torus": "ring", "mesh": "line", "hyperx": "full"}

# At each of some nodes, the places from `first` up to `end` along a line are reached by some links:
# indexed by node, by place (or one for all) and by equal choice.
Span = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@dataclass
class Dimension:
    size: int
    joint: Joint
    link: Link

    @property
    def hops(self) -> int:
        most = {"ring": self.size // 2, "line": self.size - 1, "full": 1, "switch": 2}[self.joint]
        return most * (self.size > 1)


def full_mesh(gpus: int, fabric: Fabric) -> Topology:
    wiring = Wiring(gpus)
    wiring.nodes["mesh"] = 0
    links = wiring.connect_all(np.arange(gpus)[None, :], fabric.link, fabric.switch, 0)
    if gpus > 1:
        wiring.route(np.arange(gpus), 0, gpus, 1, links[0, :, :, None])
    return wiring.finish()


def gpus_named(shape: Grid) -> int | None:
    return math.prod(shape.shape) * (shape.gpus_per_switch or 1) if shape.shape else None


def named_grid(gpus: int, shape: Grid, fabric: Fabric, per_server: int | None) -> Topology:
    """Between servers the points are switches, by default one for each server."""
    if not shape.shape and shape.kind != "ring":
        raise SettingError("this key is missing", "topology", "shape")
    each = shape.gpus_per_switch
    if per_server and not each:
        each = per_server if math.prod(shape.shape or [1]) < gpus else 1
    sizes = shape.shape or [-(-gpus // (each or 1))]
    if shape.kind == "ring" and len(sizes) > 1:
        raise SettingError("a ring has one dimension; use kind: torus", "topology", "shape")
    if shape.links and len(shape.links) != len(sizes):
        raise SettingError(f"give one for each of {len(sizes)} dimensions", "topology", "links")
    links = [own.over(fabric.link) for own in shape.links or [Link()] * len(sizes)]
    joint = _JOINTS[shape.kind]
    dimensions = [Dimension(size, joint, link) for size, link in zip(sizes, links, strict=True)]
    return grid(gpus, dimensions, fabric, each)


def grid(gpus: int, dimensions: list[Dimension], fabric: Fabric, each: int | None) -> Topology:
    """With `each` GPUs on a switch at every point, or else the GPUs themselves at the points."""
    sizes, unit = [dimension.size for dimension in dimensions], each or 1
    points = math.prod(sizes)
    if not gpus <= points * unit <= 2 * MOST_GPUS:
        cause = f"this grid has room for {points * unit:,} GPUs, but there are {gpus:,}"
        raise SettingError(cause, "topology")
    places = np.unravel_index(np.arange(points), sizes, order="F")
    orders = [np.roll(np.arange(len(sizes)), -layer) for layer in range(len(sizes))]
    addresses = unit * np.array([
        np.ravel_multi_index([places[d] for d in order], [sizes[d] for d in order])
        for order in orders
    ])  # fmt: skip
    wiring = Wiring(gpus, addresses[:, np.arange(gpus) // unit] + np.arange(gpus) % unit)
    direct = 0 if each else gpus  # the points past these have switches
    names = [f"switch{point}" for point in range(direct, points)]
    routers = np.r_[:direct, wiring.add_switches(names, 1, fabric.switch)]
    wiring.nodes["latency_ps"][:direct] = fabric.switch.latency_ps
    if each:
        wiring.attach_gpus(routers, each, fabric.link, fabric.switch)

    hubs, point_of = {}, np.zeros(len(wiring.nodes), np.int64)
    point_of[routers] = np.arange(points)
    for number, dimension in enumerate(dimensions):
        lines = np.moveaxis(routers.reshape(sizes, order="F"), number, -1).reshape(
            -1, sizes[number]
        )
        if dimension.joint == "switch" and dimension.size > 1:
            stride = unit * points // dimension.size
            hubs[number], spans = _through_switches(
                wiring, lines, dimension, fabric, number, stride
            )
        else:
            spans = _along_lines(wiring, lines, dimension, fabric)
        for layer, order in enumerate(orders):
            stride = unit * math.prod(sizes[d] for d in order[order.tolist().index(number) + 1 :])
            for nodes, first, end, links in spans:
                block = dimension.size * stride
                base = addresses[layer, point_of[nodes]] // block * block
                runs = stride if links.shape[1] > 1 else block
                wiring.route(nodes, base + first * stride, base + end * stride, runs, links, layer)

    hops = [dimension.hops for dimension in dimensions]
    in_order = fabric.routing == "dimension_order"
    # A line has one valley, where it wraps; so has each change of dimension.
    valleys = 2 * len(hops) if in_order else sum(hops) - max(hops) + 1
    topology = wiring.finish(min(valleys, sum(hops) // 2))
    topology.views["layers"][routers] = 1 if in_order else len(orders)
    if direct == points and all(dimension.joint == "ring" for dimension in dimensions):
        topology.torus = tuple(size for size in sizes if size > 1)
    for number, switches in hubs.items():
        topology.views["layer"][switches] = number
    return topology


def _through_switches(
    wiring: Wiring,
    lines: np.ndarray,
    dimension: Dimension,
    fabric: Fabric,
    number: int,
    stride: int,
) -> tuple[np.ndarray, list[Span]]:
    names = [f"dim{number}.switch{line}" for line in range(len(lines))]
    switches, buffers = (
        wiring.add_switches(names, 2, fabric.switch),
        (fabric.switch.buffer_bytes,) * 2,
    )
    up = wiring.connect(lines, switches[:, None], dimension.link, fabric.switch, buffers)
    wiring.route(switches, 0, stride * dimension.size, stride, up[:, :, None] + 1, number)
    nodes, own, links = lines.ravel(), np.arange(lines.size) % dimension.size, up.reshape(-1, 1, 1)
    return switches, [
        (nodes, 0 * own, own, links),
        (nodes, own + 1, 0 * own + dimension.size, links),
    ]


def _along_lines(
    wiring: Wiring, lines: np.ndarray, dimension: Dimension, fabric: Fabric
) -> list[Span]:
    size, link, switch = dimension.size, dimension.link, fabric.switch
    nodes, own = lines.ravel(), np.arange(lines.size) % size
    low, high = np.zeros_like(own), np.full_like(own, size)
    if size == 1:
        return []
    if dimension.joint == "full" or size == 2:
        links = wiring.connect_all(lines, link, switch, switch.buffer_bytes).reshape(-1, size)
        later = np.take_along_axis(links, (own[:, None] + 1 + np.arange(size)) % size, axis=1)
        return [(nodes, low, own, links[:, :, None]), (nodes, own + 1, high, later[:, :, None])]

    buffers, (ahead, behind) = (switch.buffer_bytes,) * 2, np.zeros((2, *lines.shape), np.int64)
    ahead[:, :-1] = wiring.connect(lines[:, :-1], lines[:, 1:], link, switch, buffers)
    behind[:, 1:] = ahead[:, :-1] + 1
    if dimension.joint == "ring":
        behind[:, 0] = wiring.connect(lines[:, 0], lines[:, -1], link, switch, buffers)
        ahead[:, -1] = behind[:, 0] + 1
    ahead, behind = ahead.reshape(-1, 1, 1), behind.reshape(-1, 1, 1)
    if dimension.joint == "line":
        return [(nodes, low, own, behind), (nodes, own + 1, high, ahead)]
    either = np.concatenate([ahead, behind], axis=2)  # to the point opposite
    steps = [(1, (size + 1) // 2, ahead), ((size + 1) // 2, size // 2 + 1, either)]
    return [
        (nodes, (own + first - lap).clip(0, size), (own + end - lap).clip(0, size), links)
        for first, end, links in [*steps, (size // 2 + 1, size, behind)]
        for lap in (0, size)
    ]
