"""Algorithms in which a GPU writes to many peers."""

import numpy as np

from eidola_par.workload.collectives.call import OUTPUT, SCRATCH, Call
from eidola_par.workload.routine import Operand

_PXN_LANES, _LEAST_PXN_SLICE_BYTES = 8, 16 << 10


def _fan_out_ps(c: Call, part_bytes: float) -> Operand:
    """To send a part to each other GPU, by both fabrics at once."""
    local = max(map(len, c.group.servers))
    remote = c.count - min(map(len, c.group.servers))
    seconds = part_bytes * max((local - 1) / c.local_rate, remote / c.network_rate)
    return c.copy_ps(round(seconds * 1e9), 1e9)


def direct(c: Call) -> None:
    """Every GPU writes to every other at once."""
    c.is_steady = c.group.is_mesh and len(c.group.servers) == 1
    if c.op == "sendrecv":
        local_rate = (
            c.local_rate / (max(map(len, c.group.servers)) - 1 or 1)
            if c.group.is_mesh
            else c.local_rate
        )
        peer, c.is_steady = c.let((c.position + 1) % c.count), True
        crosses = c.group.server_of != np.roll(c.group.server_of, -1)
        times_ps = c.table(
            [c.copy_ps(c.size, c.network_rate if far else local_rate) for far in crosses]
        )
        c.send(peer, 0, c.size, to=OUTPUT, after_ps=times_ps)
        return c.receive(1)
    if c.op in ("broadcast", "reduce"):
        return _star(c)
    if c.shares is not None:
        return _uneven(c, c.shares)
    copy_ps = _fan_out_ps(c, c.size / c.count)
    phases = {
        "all_reduce": ("add", "gather"),
        "reduce_scatter": ("add",),
        "all_gather": ("gather",),
    }
    for flag, phase in enumerate(phases.get(c.op, ("swap",))):
        with c.loop(1, c.count) as shift:
            peer = c.let((c.position + shift) % c.count)
            data = c.part(0, c.size, c.position if phase == "gather" else peer, c.count)
            to = c.position * c.size + OUTPUT if phase == "swap" else None
            c.send(peer, *data, to=to, add=phase == "add", flag=flag, after_ps=copy_ps)
        c.work(copy_ps)
        c.receive(c.count - 1, flag)


def _star(c: Call) -> None:
    copy_ps = _fan_out_ps(c, c.size)
    with c.when_less(c.position, 1):
        if c.op == "reduce":
            c.receive(c.count - 1)
        else:
            with c.loop(1, c.count) as peer:
                c.send(peer, 0, c.size, after_ps=copy_ps)
    with c.when_less(0, c.position):
        if c.op == "reduce":
            c.send(0, 0, c.size, add=True, after_ps=copy_ps)
        else:
            c.receive(1)


def _uneven(c: Call, sizes: np.ndarray) -> None:
    """`sizes` has the bytes from each position to each."""
    same_server = c.group.server_of[:, None] == c.group.server_of
    sent = sizes * ~np.eye(c.count, dtype=bool)
    seconds = np.maximum(
        (sent * same_server).sum(1) / c.local_rate, (sent * ~same_server).sum(1) / c.network_rate
    )
    copy_ps = c.table([c.copy_ps(round(own * 1e9), 1e9) for own in seconds])
    with c.loop(1, c.count) as shift:
        peer = c.let((c.position + shift) % c.count)
        offset, size = (
            c.table(t.ravel(), c.position * c.count + peer)
            for t in (sizes.cumsum(1) - sizes, sizes)
        )
        c.send(peer, offset, size, to=c.position * c.size + OUTPUT, after_ps=copy_ps)
    c.work(copy_ps)
    c.receive(c.count - 1)


class _Grid:
    """A group whose servers are alike: this lane's server and rail, and any position from those."""

    def __init__(self, c: Call) -> None:
        assert c.group.grid is not None
        self.call, self.positions = c, c.group.grid.ravel()
        self.servers, self.rails = c.group.grid.shape
        self.server, self.rail = (
            c.table(part) for part in np.divmod(self.positions.argsort(), self.rails)
        )

    def at(self, server: Operand, rail: Operand) -> Operand:
        return self.call.table(
            self.positions, server % self.servers * self.rails + rail % self.rails
        )


def hierarchical(c: Call) -> None:
    """Reduce-scatter within servers, a ring for each rail across them, and all-gather within."""
    g, c.is_steady = _Grid(c), True
    local_ps = c.copy_ps(c.size // g.rails * (g.rails - 1), c.local_rate)
    hop_ps = c.copy_ps(c.size // c.count, c.network_rate)
    own, successor = c.part(0, c.size, g.rail, g.rails), g.at(g.server + 1, g.rail)
    with c.loop(1, g.rails) as shift:
        data = c.part(0, c.size, (g.rail + shift) % g.rails, g.rails)
        c.send(g.at(g.server, g.rail + shift), *data, add=True, after_ps=local_ps)
    c.work(local_ps)
    c.receive(g.rails - 1)
    for phase in range(2):
        with c.loop(0, g.servers - 1) as step:
            chunk = c.part(*own, (g.server - step + (phase - 1)) % g.servers, g.servers)
            c.send(successor, *chunk, add=phase == 0, flag=1, after_ps=hop_ps)
            c.work(hop_ps)
            c.receive(step + (1 + phase * (g.servers - 1)), 1)
    with c.loop(1, g.rails) as shift:
        c.send(g.at(g.server, g.rail + shift), *own, flag=2, after_ps=local_ps)
    c.receive(g.rails - 1, 2)


def pxn(c: Call) -> None:
    """All-to-all that first crosses the server to the target's rail, and then stays on it.

    Each lane takes a slice of every part, and they start in turn, so the two fabrics overlap.
    """
    c.use_channels(max(1, min(c.size // c.count // _LEAST_PXN_SLICE_BYTES, _PXN_LANES)))
    g, slice_bytes = _Grid(c), c.size // (c.count * c.channels)
    local_ps = c.copy_ps(slice_bytes * g.servers * (g.rails - 1), c.local_rate)
    network_ps = c.copy_ps(slice_bytes * (g.servers - 1) * g.rails, c.network_rate)
    c.work(
        c.channel
        * c.copy_ps(
            slice_bytes * c.count, min(c.local_rate, c.network_rate * g.servers / (g.servers - 1))
        )
    )
    room = (c.size // c.count // c.channels + 2) * c.count  # for a lane's slices, at each end
    base = c.let(c.channel * room)

    def slice_for(peer: Operand) -> tuple[Operand, Operand]:
        return c.part(*c.part(0, c.size, peer, c.count), c.channel, c.channels)

    with c.loop(0, g.servers) as server, c.loop(0, g.rails) as shift:
        offset, size = slice_for(g.at(server, g.rail + shift))
        stays = 1 - c.table(np.arange(g.servers) > 0, (server - g.server) % g.servers)
        to = (
            base
            + server * (room // g.servers)
            + g.rail * size
            + SCRATCH
            - stays * (SCRATCH - OUTPUT)
        )
        c.send(g.at(g.server, g.rail + shift), offset, size, to=to, after_ps=local_ps)
    c.receive(c.count)
    with c.loop(1, g.servers) as shift:
        other = c.let((g.server + shift) % g.servers)
        peer = g.at(other, g.rail)
        source, to = (base + own * (room // g.servers) for own in (other, g.server))
        c.send(
            peer,
            source + SCRATCH,
            slice_for(peer)[1] * g.rails,
            to=to + OUTPUT,
            flag=1,
            after_ps=network_ps,
        )
    c.receive(g.servers - 1, 1)


def halving_doubling(c: Call) -> None:
    """Halves the data while doubling the GPUs that it sums. GPUs past a power of two fold in first."""
    rounds = c.count.bit_length() - 1
    core, rate = (
        1 << rounds,
        min(c.local_rate / (c.count - 1 if c.group.is_mesh else 1), c.network_rate),
    )
    own, whole_ps = np.arange(c.count) % core, c.copy_ps(c.size, rate)
    edges = np.arange(core + 1) * (c.size // core) + np.minimum(np.arange(core + 1), c.size % core)
    with c.when_less(core - 1, c.position):
        c.send(c.position - core, 0, c.size, add=True, after_ps=whole_ps)
        c.receive(1)
    with c.when_less(c.position, core):
        with c.when_less(c.position, c.count - core):
            c.receive(1)
        halving = [(bit, True) for bit in reversed(range(rounds))] * (c.op != "all_gather")
        doubling = [(bit, False) for bit in range(rounds)] * (c.op != "reduce_scatter")
        for flag, (bit, adds) in enumerate(halving + doubling, 1):
            with c.code.scope():
                peers, copy_ps = own ^ (1 << bit), c.copy_ps(c.size >> (rounds - bit), rate)
                first = (peers if adds else own) >> bit << bit
                data = c.table(edges[first]), c.table(edges[first + (1 << bit)] - edges[first])
                c.send(c.table(peers), *data, add=adds, flag=flag, after_ps=copy_ps)
                c.work(copy_ps)
                c.receive(1, flag)
        with c.when_less(c.position, c.count - core):
            c.send(c.position + core, 0, c.size, after_ps=whole_ps)
