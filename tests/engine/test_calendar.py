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


@pytest.mark.parametrize("span_ps", [3, 5000, 10**6, 10**15])
def test_each_unit_gets_its_events_in_order(span_ps):
    random, units = np.random.default_rng(span_ps), np.arange(40) // 8
    events = np.zeros(COUNT, EVENT)
    events["time_ps"], events["inlet"] = (random.integers(0, n, COUNT) for n in (span_ps, 40))
    events["sequence"] = random.permutation(COUNT)
    members = calendar.allocate(EVENT, units, width_ps=1000, neighbours=0) | {"inbox": events}
    members |= board.allocate(EVENT)
    s = State(**members, seen=np.zeros(COUNT, np.int64), seen_count=np.zeros(1, np.int64))
    s.calendar["inbox_count"] = COUNT
    advance = note_events.compile((s.numba_type(),))
    Windows(s, advance, Ranks(), [], None, 10**18).run(lambda: False)
    seen = events[np.argsort(events["sequence"])][s.seen]
    for unit in range(5):
        own = seen[units[seen["inlet"]] == unit]
        assert own.tolist() == sorted(events[units[events["inlet"]] == unit].tolist())
