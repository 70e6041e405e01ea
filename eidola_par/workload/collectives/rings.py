"""Rings and chains. On one switch the library's channels take one path, and run here as one."""

import numpy as np

from eidola_par.workload.collectives.call import OUTPUT, Call
from eidola_par.workload.routine import Operand

LEAST_CHANNEL_BYTES = 32 << 10  # NCCL drops channels below 512 threads x 64 B each
_LEAST_PIECE_BYTES = 32 << 10
_PIECES_A_HOP = 32  # so that filling a chain with them adds about 3%


def pieces_of(size_bytes: int, most: int = 64) -> int:
    """How many messages stand for a pipeline's slices."""
    return max(1, min(size_bytes // _LEAST_PIECE_BYTES, most))


def _lay_out(c: Call) -> tuple[np.ndarray, Operand, Operand, float]:
    """The rings; this lane's place in its ring and its successor; and the rate of all rings."""
    spreads = c.is_paced or len(c.group.servers) > 1
    orders = c.group.rings(max(1, spreads * c.size // LEAST_CHANNEL_BYTES))
    c.step_ps += c.ring_step_ps
    c.use_channels(len(orders))
    c.is_steady = c.is_paced or len(orders) == 1
    places = orders.argsort(axis=1)
    successors = np.take_along_axis(orders, (places + 1) % c.count, axis=1)
    rate = c.local_rate
    if len(c.group.servers) > 1:
        rate = min(
            rate * c.count / max(c.count - len(c.group.servers), 1), c.network_rate * len(orders)
        )
    return orders, c.table(places), c.table(successors), rate


def ring(c: Call) -> None:
    if c.op in ("broadcast", "reduce"):
        return _chain(c)
    if c.op in ("alltoall", "sendrecv"):
        return _pairwise(c)
    orders, place, successor, rate = _lay_out(c)
    steps = c.count - 1
    phases = {"all_reduce": (0, 1), "reduce_scatter": (0,), "all_gather": (1,)}[c.op]
    copy_ps = c.copy_ps(c.size // (c.count * c.channels), rate / c.channels)
    for done, phase in enumerate(phases):
        with c.loop(0, steps) as step:
            owner = c.item(orders, (place - step + (phase - 1)) % c.count)
            chunk = c.part(*c.part(0, c.size, owner, c.count), c.channel, c.channels)
            c.send(successor, *chunk, add=phase == 0, after_ps=copy_ps)
            c.work(copy_ps)
            c.receive(step + (1 + done * steps))


def _chain(c: Call) -> None:
    """Pieces stream along each ring, away from the root or towards it."""
    _, place, successor, rate = _lay_out(c)
    place = c.let((place - 1) % c.count) if c.op == "reduce" else place
    offset, size = c.part(0, c.size, c.channel, c.channels)
    pieces = pieces_of(c.size // c.channels, _PIECES_A_HOP * c.count)
    copy_ps = c.copy_ps(c.size // (c.channels * pieces), rate / c.channels)
    with c.loop(0, pieces) as piece:
        with c.when_less(0, place):
            c.receive(piece + 1)
        with c.when_less(place, c.count - 1):
            after_ps = c.slice_ps(rate, c.count - 1)
            c.send(
                successor,
                *c.part(offset, size, piece, pieces),
                add=c.op == "reduce",
                after_ps=after_ps,
            )
        c.work(copy_ps)


def _pairwise(c: Call) -> None:
    """An exchange with one peer at a time, each one further round the ring."""
    rate, parts = min(c.local_rate, c.network_rate), 1 if c.op == "sendrecv" else c.count
    with c.loop(1, max(2, parts)) as shift:
        peer = c.let((c.position + shift) % c.count)
        offset, size = c.part(0, c.size, peer, parts)
        copy_ps = c.copy_ps(size, rate)
        c.send(peer, offset, size, to=c.position * c.size + OUTPUT, after_ps=copy_ps)
        c.work(copy_ps)
        c.receive(shift)
