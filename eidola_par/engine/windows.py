"""Conservative windows: run, exchange events with neighbours, agree on where to go on."""

from collections.abc import Callable, Sequence
from typing import Protocol

from eidola_par.engine import board
from eidola_par.engine import calendar as calendars
from eidola_par.engine.calendar import NEVER_PS
from eidola_par.engine.dequeue import set_window
from eidola_par.engine.exchange import Exchange
from eidola_par.engine.machine import clock_ns
from eidola_par.engine.ranks import Ranks
from eidola_par.engine.state import State

_EVENTS_BETWEEN_PAUSES = 1 << 21  # about a tenth of a second
_MOST_BETWEEN_PAUSES_NS = 100_000_000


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
        s.calendar["window_ps"] = (lookahead_ps or NEVER_PS) // self._width_ps * self._width_ps
        self.next_ps = next_ps  # no rank has an event before this
        self._deciders = deciders
        if ranks.comm:
            board.join(s, ranks, neighbours)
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

    @property
    def count(self) -> int:
        return int(self._state.meeting["windows"])

    @property
    def sync_s(self) -> float:
        return int(self._state.meeting["waited_ns"]) / 1e9

    def run(self, attend: Callable[[], bool]) -> None:
        """`attend` makes room in the model's pools. If it returns True on any rank, all return."""
        s, stop = self._state, False
        calendar, meeting = s.calendar, s.meeting
        meeting["until_ns"] = clock_ns() + _MOST_BETWEEN_PAUSES_NS
        while not (stop or self.is_over):
            calendar["horizon_ps"] = min(self._limit_ps + 1, self._decision_ps)
            set_window(s, self.next_ps)
            self._advance(s)
            while s.control["paused"]:
                calendars.make_room(s)
                stop = attend() or stop
                s.control["paused"] = 0
                s.control["pause_after_events"] = calendar["events"] + _EVENTS_BETWEEN_PAUSES
                if stop:  # a window may be very long, so end it after the next bucket
                    reached_ps = max(calendar["window_start_ps"], calendar["start_ps"])
                    calendar["window_end_ps"] = min(calendar["window_end_ps"], reached_ps + 1)
                    meeting["until_ns"] = 0
                self._advance(s)
            began_ns = clock_ns()
            if began_ns >= meeting["until_ns"]:
                stop, meeting["until_ns"] = attend() or stop, began_ns + _MOST_BETWEEN_PAUSES_NS
            self.next_ps, stop = self._exchange.end_window(stop)
            if self.next_ps >= self._decision_ps:
                self._decision_ps = self._decide()
            meeting["windows"] += 1
            meeting["waited_ns"] += clock_ns() - began_ns
