"""All-reduce up and down two binary trees of servers; within a server, by a chain or by NVLS."""

import math

import numpy as np

from eidola_par.workload.collectives.call import Call
from eidola_par.workload.collectives.rings import LEAST_CHANNEL_BYTES, pieces_of
from eidola_par.workload.routine import Operand

_NONE = -1
_DOWN = 3  # a flag; those before it are the children's
_REDUCED, _SUMS = 4, 5
_MOST_SWITCH_PIECES = 32


def _parents(servers: int, second: bool) -> np.ndarray:
    """A tree whose leaves are the odd servers. The second is mirrored or shifted, to swap them."""
    own = np.arange(servers)
    if second:
        own = (own - 1) % servers if servers % 2 else servers - 1 - own
    bit = own & -own
    up = (own ^ bit) | (bit << 1)
    up = np.where(up >= servers, own ^ bit, up)
    return np.where(own == 0, _NONE, own.argsort()[up])


def _children(parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By channel and position: up to three children, and which child of its parent each is."""
    children = np.full((3, *parents.shape), _NONE)
    slots = np.zeros_like(parents)
    for channel, own in enumerate(parents):
        order = np.argsort(own, kind="stable")
        slots[channel, order] = np.arange(len(own)) - np.searchsorted(own[order], own[order])
        has = np.flatnonzero(own != _NONE)
        children[slots[channel, has], channel, own[has]] = has
    return children, np.where(parents == _NONE, 0, slots)


def _network_share(c: Call) -> int:
    """How many times an adapter carries its rail's bytes, each way."""
    return min(2, len(c.group.servers) - 1)


def tree(c: Call) -> None:
    """Each channel is two lanes: one adds on the way up, and one copies on the way down."""
    group, servers = c.group, len(c.group.servers)
    trees = min(2, servers, 1 + c.size // LEAST_CHANNEL_BYTES)
    rails = max(1, min(group.rails, c.size // (trees * LEAST_CHANNEL_BYTES)))
    rails = rails if servers > 1 or group.is_mesh else 1
    parents = np.full((rails * trees, c.count), _NONE)
    for channel, own in enumerate(parents):
        paths = [group.path(server, channel // trees) for server in range(servers)]
        for path, above in zip(paths, _parents(servers, channel % trees == 1), strict=True):
            own[path] = [_NONE if above == _NONE else paths[above][0], *path[:-1]]
    rate = min(c.local_rate / 2, c.network_rate * rails / max(_network_share(c), 1))
    hops = 2 * (max(map(len, group.servers)) - 1 + math.ceil(math.log2(servers)))
    lanes = _Lanes(c, parents, rate, hops)
    with c.loop(0, lanes.pieces) as piece:
        data = c.part(*lanes.range, piece, lanes.pieces)
        with c.when_less(c.channel, len(parents)):
            lanes.go_up(piece, data)
        with c.when_less(len(parents) - 1, c.channel):
            lanes.go_down(piece, data)
        c.work(lanes.copy_ps)


class _Lanes:
    """Channel k goes up tree k, and channel k + len(parents) goes down it."""

    def __init__(
        self, c: Call, parents: np.ndarray, rate: float, hops: int, roles: int = 2
    ) -> None:
        self.call, self.trees = c, len(parents)
        c.use_channels(roles * self.trees)
        c.is_steady, c.flag_channels = True, self.trees
        children, slots = _children(parents)
        self.parent, self.slot = c.table(parents), c.table(slots)
        self.children = [c.table(own) for own in children if (own != _NONE).any()]
        self.range = c.part(0, c.size, c.channel % self.trees, self.trees)
        self.pieces = pieces_of(c.size // self.trees)
        self.copy_ps = c.copy_ps(c.size // (self.trees * self.pieces), rate / self.trees)
        self.after_ps = c.slice_ps(rate, hops)

    def go_up(self, piece: Operand, data: tuple[Operand, Operand]) -> None:
        c = self.call
        for slot, child in enumerate(self.children):
            with c.when_less(_NONE, child):
                c.receive(piece + 1, slot)
        with c.when_less(_NONE, self.parent):
            c.send(self.parent, *data, add=True, flag=self.slot, after_ps=self.after_ps)
        with c.when_less(self.parent, 0):
            c.send(c.position, 0, 0, flag=_DOWN)

    def go_down(self, piece: Operand, data: tuple[Operand, Operand]) -> None:
        self.call.receive(piece + 1, _DOWN)
        for child in self.children:
            with self.call.when_less(_NONE, child):
                self.call.send(child, *data, flag=_DOWN, after_ps=self.after_ps)


def nvls(c: Call) -> None:
    """The switch adds up each GPU's share and, after any tree of servers, multicasts the sum."""
    grid = c.group.grid
    assert grid is not None
    servers, local = grid.shape
    trees = min(2, servers)
    parents = np.full((trees, c.count), _NONE)
    for second, own in enumerate(parents):
        above = _parents(servers, second == 1)
        own[grid] = np.where(above[:, None] == _NONE, _NONE, grid[above])
    # Real GPUs also read and write their own share through the switch.
    rate = min(
        c.local_rate * local / (local + 1), c.network_rate * local / max(_network_share(c), 1)
    )
    lanes = _Lanes(c, parents, rate, 2 + 2 * math.ceil(math.log2(servers)), roles=4)
    pieces = pieces_of(c.size // (trees * local), _MOST_SWITCH_PIECES)
    copy_ps = c.copy_ps(c.size // (trees * pieces), rate / trees)
    role, rail = c.let(c.channel // trees), c.table(grid.ravel().argsort() % local)
    first_of_server = c.table(grid.ravel().argsort() // local * local)
    with c.loop(0, pieces) as piece:
        whole = c.part(*lanes.range, piece, pieces)
        with c.when_less(role, 1), c.loop(1, local) as shift:
            other = c.let((rail + shift) % local)
            peer = c.table(grid.ravel(), first_of_server + other)
            c.reduce(
                peer,
                *c.part(*whole, other, local),
                flag=_REDUCED,
                round=piece,
                after_ps=lanes.after_ps,
            )
        data = c.part(*whole, rail, local)
        with c.when_less(0, role), c.when_less(role, 2):
            c.receive(piece + 1, _REDUCED)
            lanes.go_up(piece, data)
        with c.when_less(1, role), c.when_less(role, 3):
            lanes.go_down(piece, data)
            c.multicast(*data, flag=_SUMS, after_ps=lanes.after_ps)
        with c.when_less(role, 3):
            c.work(copy_ps)
    with c.when_less(2, role):
        c.receive(pieces * (local - 1), _SUMS)
        c.work(copy_ps)
