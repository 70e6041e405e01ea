"""The calendar alone, against a sorted list."""

import numba
import numpy as np
import pytest

from eidola_par.engine import board, calendar
from eidola_par.engine.calendar import EVENT_HEADER
from eidola_par.engine.dequeue import has_event, next_unit, open_window, pop
from eidola_par.engine.ranks import Ranks
from eidola_par.engine.state import State
from eidola_par.engine.windows import Windows

EVENT = np.dtype(EVENT_HEADER, align=True)
COUNT = 60_000


@numba.njit(_nrt=False)
def note_events(s):
    open_window(s)
    while not s.control["paused"]:
        if has_event(s):
            s.seen[s.seen_count[0]] = pop(s)["sequence"]
            s.seen_count[0] += 1
        elif not next_unit(s):
            return


def assert_runs_in_order(times_ps, width_ps):
    random, units = np.random.default_rng(0), np.arange(40) // 8
    events = np.zeros(COUNT, EVENT)
    events["time_ps"], events["inlet"] = times_ps, random.integers(0, 40, COUNT)
    events["sequence"] = random.permutation(COUNT)
    members = calendar.allocate(EVENT, units, width_ps, neighbours=0) | {"inbox": events}
    members |= board.allocate(EVENT)
    s = State(**members, seen=np.zeros(COUNT, np.int64), seen_count=np.zeros(1, np.int64))
    s.calendar["inbox_count"] = COUNT
    advance = note_events.compile((s.numba_type(),))
    Windows(s, advance, Ranks(), [], None, 10**18).run(lambda: False)
    seen = events[np.argsort(events["sequence"])][s.seen]
    for unit in range(5):
        own = seen[units[seen["inlet"]] == unit]
        assert own.tolist() == sorted(events[units[events["inlet"]] == unit].tolist())


@pytest.mark.parametrize("span_ps", [3, 5000, 10**6, 10**15])
def test_each_unit_gets_its_events_in_order(span_ps):
    assert_runs_in_order(np.random.default_rng(span_ps).integers(0, span_ps, COUNT), 1000)


@pytest.mark.parametrize("width_ps", [3, calendar.WIDEST_BUCKET_PS - 1, calendar.WIDEST_BUCKET_PS])
def test_times_at_the_edges_of_buckets(width_ps):
    random = np.random.default_rng(width_ps)
    edges_ps = random.integers(1, 2 * calendar.SLOTS, COUNT) * width_ps
    assert_runs_in_order(edges_ps + random.integers(-1, 2, COUNT), width_ps)
