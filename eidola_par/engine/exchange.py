"""The end of a window: one reduction and, if any rank has events to send, a message to each neighbour."""

from functools import partial
from typing import Any

from eidola_par.engine.calendar import NEVER_PS
from eidola_par.engine.pools import resize
from eidola_par.engine.ranks import Ranks
from eidola_par.engine.state import State, word


class Exchange:
    def __init__(self, s: State, ranks: Ranks, neighbours: list[int]) -> None:
        self._s, self._ranks, self._neighbours = s, ranks, neighbours
        self._next, self._least_sent = (
            word(s.calendar, "next_ps"),
            word(s.calendar, "least_sent_ps"),
        )
        if ranks.comm:
            from mpi4py import MPI

            from eidola_par.engine.voting import vote_among

            self._mpi, self._status = MPI, MPI.Status()
            self._event = MPI.BYTE.Create_contiguous(s.inbox.itemsize).Commit()
            self._vote = vote_among(ranks)

    def end_window(self, stop: bool) -> tuple[int, bool]:
        """The time of the next event on any rank, and whether any rank asks to stop."""
        if not self._ranks.comm:
            return self._next[0], stop
        sent_ps = self._least_sent[0]
        sends = self._send() if sent_ps < NEVER_PS else None
        next_ps, sent_ps, go_on = self._vote(self._next[0], sent_ps, not stop)
        if sent_ps == NEVER_PS:
            return next_ps, not go_on
        sends = self._send() if sends is None else sends
        self._receive()
        self._mpi.Request.Waitall(sends)
        self._s.outbox_counts.fill(0)
        self._least_sent[0] = NEVER_PS
        return min(next_ps, sent_ps), not go_on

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
