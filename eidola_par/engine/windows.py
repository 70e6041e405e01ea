"""Conservative windows: run, exchange events with neighbours, agree on where to go on."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from eidola_par.engine import calendar as calendars
from eidola_par.engine.calendar import NEVER_PS
from eidola_par.engine.pools import resize
from eidola_par.engine.ranks import Ranks
from eidola_par.engine.state import State

_EVENTS_BETWEEN_PAUSES = 1 << 21  # about a tenth of a second
_MOST_BETWEEN_PAUSES_S = 0.1


class Decider(Protocol):
    """Acts at set times on what all ranks have done in the buckets before."""

    @property
    def due_ps(self) -> int:
        """When its next decision takes effect."""

    def decide(self, quiet_until_ps: int) -> tuple[int, bool]:
        """The earliest event that it added on any rank, and whether it may add more unprompted."""


class Windows:
    """Runs `advance`, the compiled loop, until no event is left before `limit_ps`."""

    def __init__(
        self, s: State, advance: Callable[[State], None], ranks: Ranks, neighbours: list[int],
        lookahead_ps: int | None, limit_ps: int, next_ps: int = 0,
        deciders: Sequence[Decider] = (),
    ) -> None:  # fmt: skip
        self._state, self._advance, self._exchange = s, advance, _Exchange(s, ranks, neighbours)
        self._width_ps, self._limit_ps = int(s.calendar["width_ps"]), limit_ps
        self._length_ps = (lookahead_ps or NEVER_PS) // self._width_ps * self._width_ps
        self.next_ps = next_ps  # no rank has an event before this
        self.count, self.sync_s, self._deciders = 0, 0.0, deciders
        self._decision_ps = self._decide() if deciders else NEVER_PS

    def _bucket_ps(self, time_ps: int) -> int:
        return time_ps if time_ps >= NEVER_PS else time_ps // self._width_ps * self._width_ps

    def _decide(self) -> int:
        """Makes the decisions that come before the next event. Returns the bucket of the next."""
        idle: set[Decider] = set()
        while due := sorted(
            (d for d in self._deciders if d.due_ps < NEVER_PS), key=lambda d: d.due_ps
        ):
            if self._bucket_ps(due[0].due_ps) > self.next_ps:
                return self._bucket_ps(due[0].due_ps)
            if not self.has_events and idle.issuperset(due):
                break
            quiet_until_ps = min([self._bucket_ps(self.next_ps), *(d.due_ps for d in due[1:])])
            added_ps, has_more = due[0].decide(quiet_until_ps)
            self.next_ps, idle = min(self.next_ps, added_ps), set() if has_more else idle | {due[0]}
        return NEVER_PS

    @property
    def is_over(self) -> bool:
        return self.next_ps > self._limit_ps

    @property
    def has_events(self) -> bool:
        return self.next_ps < NEVER_PS

    def run(self, attend: Callable[[], bool]) -> None:
        """`attend` makes room in the model's pools. If it returns True on any rank, all return."""
        s, calendar, control = self._state, self._state.calendar, self._state.control
        stop, attended_s = False, time.perf_counter()
        while not self.is_over:
            calendar["window_start_ps"] = start_ps = self._bucket_ps(self.next_ps)
            calendar["window_end_ps"] = min(
                start_ps + self._length_ps, self._limit_ps + 1, self._decision_ps
            )
            self._advance(s)
            while control["paused"]:
                calendars.make_room(s)
                stop = attend() or stop
                control["paused"] = 0
                control["pause_after_events"] = calendar["events"] + _EVENTS_BETWEEN_PAUSES
                if stop:  # a window may be very long, so end it after the next bucket
                    end_ps = max(start_ps, calendar["start_ps"]) + 1
                    calendar["window_end_ps"] = min(calendar["window_end_ps"], end_ps)
                self._advance(s)
            began_s = time.perf_counter()
            if began_s > attended_s + _MOST_BETWEEN_PAUSES_S:
                stop, attended_s = attend() or stop, began_s
            self.next_ps, stop = self._exchange(stop)
            if self.next_ps >= self._decision_ps:
                self._decision_ps = self._decide()
            self.count += 1
            self.sync_s += time.perf_counter() - began_s
            if stop:
                return


class _Exchange:
    """One message to each neighbour and one reduction a window."""

    def __init__(self, s: State, ranks: Ranks, neighbours: list[int]) -> None:
        self.s, self.ranks, self.neighbours = s, ranks, neighbours
        self.vote = np.zeros(2, np.int64)
        if ranks.comm:
            from mpi4py import MPI

            self.mpi, self.status = MPI, MPI.Status()
            self.event = MPI.BYTE.Create_contiguous(s.inbox.itemsize).Commit()

    def __call__(self, stop: bool) -> tuple[int, bool]:
        """The time of the next event on any rank, and whether any rank asks to stop."""
        s, ranks, comm, calendar = self.s, self.ranks, self.ranks.comm, self.s.calendar
        calendar["inbox_cursor"] = calendar["inbox_count"] = 0
        if not comm:
            return int(calendar["next_ps"]), stop
        mpi, event = self.mpi, self.event
        region_bytes = int(calendar["outbox_rows"]) * s.outbox.itemsize
        outbox = mpi.buffer.fromaddress(s.address_of("outbox"), s.outbox.nbytes)
        sends = [
            comm.Isend([outbox[index * region_bytes :], count, event], self.neighbours[index])
            for index, count in enumerate(s.outbox_counts.tolist())
        ]
        filled = 0
        for rank in self.neighbours:
            if ranks.shares_cores:
                ranks.wait(partial(comm.Iprobe, rank))
            comm.Probe(rank, status=self.status)
            count = self.status.Get_count(event)
            if filled + count > len(s.inbox):
                resize(s, "inbox", 2 * (filled + count))
            inbox = mpi.buffer.fromaddress(s.address_of("inbox"), s.inbox.nbytes)
            ranks.wait(comm.Irecv([inbox[filled * s.inbox.itemsize :], count, event], rank).Test)
            filled += count
        self.vote[0], self.vote[1] = min(calendar["next_ps"], calendar["least_sent_ps"]), not stop
        if ranks.shares_cores:
            self.vote = ranks.combine(self.vote, "MIN")
        else:  # several times faster than its non-blocking twin
            comm.Allreduce(mpi.IN_PLACE, self.vote, mpi.MIN)
        mpi.Request.Waitall(sends)
        s.outbox_counts.fill(0)
        calendar["inbox_count"], calendar["least_sent_ps"] = filled, NEVER_PS
        next_ps, go_on = self.vote.tolist()
        return next_ps, not go_on
