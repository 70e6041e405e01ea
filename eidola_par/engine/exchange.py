"""Ends a window through MPI: one reduction and, if any rank has events, a message to each neighbour."""

from functools import partial
from typing import Any

import numpy as np

from eidola_par.engine.calendar import NEVER_PS
from eidola_par.engine.pools import resize
from eidola_par.engine.ranks import Ranks
from eidola_par.engine.state import State


class Exchange:
    def __init__(self, s: State, ranks: Ranks, neighbours: list[int]) -> None:
        self._s, self._ranks, self._neighbours = s, ranks, neighbours
        if ranks.comm:
            from mpi4py import MPI

            self._mpi, self._status, self._votes = MPI, MPI.Status(), np.zeros(3, np.int64)
            self._event = MPI.BYTE.Create_contiguous(s.inbox.itemsize).Commit()

    def end_window(self, stop: bool) -> tuple[int, bool]:
        """The time of the next event on any rank, and whether any rank asks to stop."""
        calendar = self._s.calendar
        if not self._ranks.comm:
            return int(calendar["next_ps"]), stop
        sends = self._send() if calendar["least_sent_ps"] < NEVER_PS else None
        next_ps, sent_ps, go_on = self._least(
            calendar["next_ps"], calendar["least_sent_ps"], not stop
        )
        if sent_ps == NEVER_PS:
            return next_ps, not go_on
        sends = self._send() if sends is None else sends
        self._receive()
        self._mpi.Request.Waitall(sends)
        self._s.outbox_counts.fill(0)
        calendar["least_sent_ps"] = NEVER_PS
        return min(next_ps, sent_ps), not go_on

    def _least(self, *own: int) -> list[int]:
        ranks, mpi, self._votes[:] = self._ranks, self._mpi, own
        if ranks.shares_cores:
            ranks.wait(ranks.comm.Iallreduce(mpi.IN_PLACE, self._votes, mpi.MIN).Test)
        else:
            ranks.comm.Allreduce(mpi.IN_PLACE, self._votes, mpi.MIN)
        return self._votes.tolist()

    def _send(self) -> list[Any]:
        s, comm = self._s, self._ranks.comm
        outbox = self._mpi.buffer.fromaddress(s.address_of("outbox"), s.outbox.nbytes)
        region_bytes = s.outbox.nbytes // max(len(self._neighbours), 1)
        return [
            comm.Isend(
                [outbox[index * region_bytes :], count, self._event], self._neighbours[index]
            )
            for index, count in enumerate(s.outbox_counts.tolist())
        ]

    def _receive(self) -> None:
        s, ranks, comm, filled = self._s, self._ranks, self._ranks.comm, 0
        for rank in self._neighbours:
            if ranks.shares_cores:
                ranks.wait(partial(comm.Iprobe, rank))
            comm.Probe(rank, status=self._status)
            count = self._status.Get_count(self._event)
            if filled + count > len(s.inbox):
                resize(s, "inbox", 2 * (filled + count))
            inbox = self._mpi.buffer.fromaddress(s.address_of("inbox"), s.inbox.nbytes)
            ranks.wait(
                comm.Irecv([inbox[filled * s.inbox.itemsize :], count, self._event], rank).Test
            )
            filled += count
        s.calendar["inbox_count"] = filled
