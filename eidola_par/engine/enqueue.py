"""Puts events into the calendar, or into the outbox for another rank."""

from typing import Any

from eidola_par.engine.calendar import CHUNK, OPEN_LISTS, RECIPROCAL_BITS, SLOTS
from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.machine import copy_record, prefetch, quotient, seldom
from eidola_par.engine.ordering import heap_push, pair
from eidola_par.engine.pools import MARGIN, take
from eidola_par.engine.state import Record, State


@inlined
def post(s: State, unit: int, inlet: int, sequence: int, time_ps: int) -> Record:
    """A new event, for the caller to fill in."""
    event = place(s, unit, inlet, sequence, time_ps)
    _stamp(event, inlet, sequence, time_ps)
    return event


@inlined
def post_copy(s: State, source: Record, unit: int, inlet: int, sequence: int, time_ps: int) -> Any:
    """A new event with the contents of another."""
    event = place(s, unit, inlet, sequence, time_ps)
    copy_record(event, source)
    _stamp(event, inlet, sequence, time_ps)
    return event


@inlined
def _stamp(event: Record, inlet: int, sequence: int, time_ps: int) -> None:
    event["time_ps"] = time_ps
    event["inlet"] = inlet
    event["sequence"] = sequence


@inlined
def place(s: State, unit: int, inlet: int, sequence: int, time_ps: int) -> Record:
    calendar = s.calendar
    if unit < 0:
        neighbour = -1 - unit
        count = s.outbox_counts[neighbour]
        s.outbox_counts[neighbour] = count + 1
        if count + MARGIN > calendar["outbox_rows"]:
            seldom()
            s.control["paused"] = 1
        calendar["least_sent_ps"] = min(calendar["least_sent_ps"], time_ps)
        return s.outbox[neighbour * calendar["outbox_rows"] + count]
    offset_ps = time_ps - calendar["start_ps"]
    if calendar["width_ps"] <= offset_ps < SLOTS * calendar["width_ps"]:
        ahead = (offset_ps * calendar["reciprocal"]) >> RECIPROCAL_BITS
        return append(s, (calendar["slot"] + ahead) % SLOTS, unit)
    seldom()
    return _set_timer(s, inlet, sequence, time_ps)


@compiled
def _set_timer(s: State, inlet: int, sequence: int, time_ps: int) -> Record:
    calendar = s.calendar
    row, offset_ps = take(s, s.free_timers), time_ps - calendar["start_ps"]
    if offset_ps < calendar["width_ps"]:
        heap_push(s.near, calendar["near_count"], pair(offset_ps, inlet), pair(sequence, row))
        calendar["near_count"] += 1
        return s.timers[row]
    bucket = quotient(time_ps, calendar["width_ps"])
    timers = s.open_lists[bucket % OPEN_LISTS]
    if timers["bucket"] == bucket:
        s.timer_after[timers["last_row"]] = row
    else:
        heap_push(s.far, calendar["far_count"], bucket * calendar["width_ps"], row)
        calendar["far_count"] += 1
    timers["bucket"], timers["last_row"], s.timer_after[row] = bucket, row, -1
    return s.timers[row]


@inlined
def append(s: State, slot: int, unit: int) -> Record:
    if s.first_cells[slot] < 0:  # the table that was used last is still in the cache
        seldom()
        s.first_cells[slot] = s.free_tables[s.free_tables[0]] * s.calendar["units"]
        s.free_tables[0] -= 1  # not `take`, which would pause for so small a pool
    first_cell = s.first_cells[slot]
    cell = s.cells[first_cell + unit]
    count = cell["count"]
    row = cell["last_row"] + 1
    if count % CHUNK == 0:
        chunk = take(s, s.free_chunks)
        row = chunk * CHUNK
        if count == 0:
            s.chunk_before[chunk] = -1
            s.busy_units[first_cell + s.busy_counts[slot]] = unit
            s.busy_counts[slot] += 1
        else:
            s.chunk_before[chunk] = cell["last_row"] // CHUNK
    cell["last_row"] = row
    cell["count"] = count + 1
    prefetch(s.events, row + 1)
    return s.events[row]
