"""Conservative windows: run, exchange events with neighbours, agree on where to go on."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eidola_par.engine import calendar as calendars
from eidola_par.engine.calendar import NEVER_PS
from eidola_par.engine.pools import resize
from eidola_par.engine.ranks import Ranks
from eidola_par.engine.state import State

_EVENTS_BETWEEN_PAUSES = 1 << 21  # about a tenth of a second
_WINDOWS_BETWEEN_PAUSES = 1 << 12


@dataclass
class Outcome:
    stopped: bool = False  # on request
    events_left: bool = False  # past the time limit, or when stopped
    windows: int = 0
    sync_s: float = 0.0


def run_windows(
    s: State,
    advance: Callable[[State], None],
    ranks: Ranks,
    neighbours: list[int],
    lookahead_ps: int | None,
    limit_ps: int,
    attend: Callable[[], bool],
) -> Outcome:
    """Runs until no event is left before `limit_ps`.

    `advance` is the compiled loop. `attend` is called at each pause, to make room in the model's
    own pools; it returns True to ask all ranks to stop.
    """
    calendar, control = s.calendar, s.control
    width_ps = int(calendar["width_ps"])
    window_ps = (lookahead_ps or NEVER_PS) // width_ps * width_ps
    exchange = _Exchange(s, ranks, neighbours)
    outcome = Outcome()
    next_ps = 0
    stop = False
    while next_ps <= limit_ps and not outcome.stopped:
        calendar["window_start_ps"] = start_ps = next_ps // width_ps * width_ps
        calendar["window_end_ps"] = min(start_ps + window_ps, limit_ps + 1)
        advance(s)
        while control["paused"]:
            calendars.make_room(s)
            stop = attend() or stop
            control["paused"] = 0
            control["pause_after_events"] = calendar["events"] + _EVENTS_BETWEEN_PAUSES
            if stop:  # a window with no lookahead to bound it may be very long
                calendar["window_end_ps"] = 0
            advance(s)
        outcome.windows += 1
        if outcome.windows % _WINDOWS_BETWEEN_PAUSES == 0:
            stop = attend() or stop
        began_s = time.perf_counter()
        next_ps, outcome.stopped = exchange(stop)
        outcome.sync_s += time.perf_counter() - began_s
    outcome.events_left = next_ps < NEVER_PS
    outcome.stopped &= next_ps <= limit_ps
    return outcome


class _Exchange:
    """One message to each neighbour and one reduction a window."""

    def __init__(self, s: State, ranks: Ranks, neighbours: list[int]) -> None:
        self.s, self.comm, self.neighbours = s, ranks.comm, neighbours
        self.vote = np.zeros(2, np.int64)
        if self.comm:
            from mpi4py import MPI

            self.mpi, self.status = MPI, MPI.Status()
            self.event = MPI.BYTE.Create_contiguous(s.inbox.itemsize).Commit()

    def __call__(self, stop: bool) -> tuple[int, bool]:
        """The time of the next event on any rank, and whether any rank asks to stop."""
        s, comm, calendar = self.s, self.comm, self.s.calendar
        calendar["inbox_cursor"] = calendar["inbox_count"] = 0
        if not comm:
            return int(calendar["next_ps"]), stop
        rows = int(calendar["outbox_rows"])
        outbox = s.outbox.view(np.uint8).reshape(-1, s.outbox.itemsize)
        sends = [
            comm.Isend([outbox[index * rows :], count, self.event], rank)
            for index, (rank, count) in enumerate(
                zip(self.neighbours, s.outbox_counts.tolist(), strict=True)
            )
        ]
        filled = 0
        for rank in self.neighbours:
            comm.Probe(rank, status=self.status)
            count = self.status.Get_count(self.event)
            if filled + count > len(s.inbox):
                resize(s, "inbox", 2 * (filled + count))
            comm.Recv([s.inbox[filled:].view(np.uint8), count, self.event], rank)
            filled += count
        self.vote[:] = min(calendar["next_ps"], calendar["least_sent_ps"]), not stop
        comm.Allreduce(self.mpi.IN_PLACE, self.vote, self.mpi.MIN)
        self.mpi.Request.Waitall(sends)
        s.outbox_counts[:] = 0
        calendar["inbox_count"], calendar["least_sent_ps"] = filled, NEVER_PS
        next_ps, go_on = self.vote.tolist()
        return next_ps, not go_on
