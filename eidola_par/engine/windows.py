"""Conservative windows: run, exchange events with neighbours, agree on where to go on."""

import time
from collections.abc import Callable, Sequence
from typing import Protocol

from eidola_par.engine import calendar as calendars
from eidola_par.engine.calendar import NEVER_PS
from eidola_par.engine.exchange import Exchange
from eidola_par.engine.ranks import Ranks
from eidola_par.engine.state import State, word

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
        self._state, self._advance, self._exchange = s, advance, Exchange(s, ranks, neighbours)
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
        s, advance, exchange, clock = self._state, self._advance, self._exchange, time.perf_counter
        # A sparse run has millions of windows, so each must cost next to nothing.
        start, end = (word(s.calendar, name) for name in ("window_start_ps", "window_end_ps"))
        paused, width_ps, stop, attended_s = (
            word(s.control, "paused"),
            self._width_ps,
            False,
            clock(),
        )
        while self.next_ps <= self._limit_ps:
            start[0] = start_ps = self.next_ps // width_ps * width_ps
            end[0] = min(start_ps + self._length_ps, self._limit_ps + 1, self._decision_ps)
            advance(s)
            while paused[0]:
                calendars.make_room(s)
                stop = attend() or stop
                paused[0] = 0
                s.control["pause_after_events"] = s.calendar["events"] + _EVENTS_BETWEEN_PAUSES
                if stop:  # a window may be very long, so end it after the next bucket
                    end[0] = min(end[0], max(start_ps, int(s.calendar["start_ps"])) + 1)
                advance(s)
            began_s = clock()
            if began_s > attended_s + _MOST_BETWEEN_PAUSES_S:
                stop, attended_s = attend() or stop, began_s
            self.next_ps, stop = exchange.end_window(stop)
            if self.next_ps >= self._decision_ps:
                self._decision_ps = self._decide()
            self.count += 1
            self.sync_s += clock() - began_s
            if stop:
                return
