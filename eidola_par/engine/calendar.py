"""The event calendar of one rank.

An event is addressed to an *inlet* of a *unit*: a node, or a few nodes that very short links
join. Time is cut into buckets no wider than the least delay between units, so within a bucket
units are independent and run one after another. A ring holds the coming buckets, with a chain of
chunks for each unit. Other events are *timers*: those for the running bucket wait in the near heap,
and those for beyond the ring in lists of one bucket each, whose heads are in the far heap.
A negative unit stands for a neighbouring rank.
"""

from typing import Any

import numpy as np

from eidola_par.engine import ordering
from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.machine import copy_record, prefetch, quotient, seldom
from eidola_par.engine.ordering import ENTRY, heap_pop, heap_push, pair, precedes, row_of
from eidola_par.engine.pools import (
    CONTROL,
    MARGIN,
    free_stack,
    give,
    replenish,
    resize,
    rows_in_use,
    take,
)
from eidola_par.engine.state import Record, State, record, words, zeros

NEVER_PS = 1 << 62
WIDEST_BUCKET_PS = 1 << 24
SEQUENCE_MASK = (1 << 31) - 1
EVENT_HEADER = [("time_ps", "i8"), ("inlet", "i4"), ("sequence", "i4")]

_SLOTS = 128
_RECIPROCAL_BITS = 55  # exact for times in the ring: _SLOTS * WIDEST_BUCKET_PS ** 2
_CHUNK = 16
_OPEN_LISTS = 1024  # a bucket whose list was displaced starts another
_LIST = words("bucket", "last_row")
_CELL = np.dtype([("last_row", "i4"), ("count", "i4")], align=True)
_CALENDAR = words(
    "width_ps", "reciprocal", "start_ps", "slot", "units",
    "window_start_ps", "window_end_ps", "window_ps", "horizon_ps", "next_ps", "least_sent_ps",
    "units_run", "cursor", "count", "spent_chunk", "spent_timer",
    "near_count", "far_count", "inbox_cursor", "inbox_count", "outbox_rows", "events",
)  # fmt: skip


def allocate(
    event: np.dtype, inlet_units: np.ndarray, width_ps: int, neighbours: int
) -> dict[str, Any]:
    """The calendar's members of a State."""
    units = int(inlet_units.max(initial=0)) + 1
    chunks = 4 * MARGIN + 2 * len(inlet_units)
    timers = 4 * MARGIN
    return {
        "control": record(CONTROL),
        "calendar": record(
            _CALENDAR, width_ps=width_ps, start_ps=-width_ps, units=units, spent_chunk=-1,
            spent_timer=-1, least_sent_ps=NEVER_PS, outbox_rows=4 * MARGIN,
            reciprocal=-(-(1 << _RECIPROCAL_BITS) // width_ps),
        ),
        "inlet_units": inlet_units.astype(np.int32),
        "cells": zeros(_SLOTS * units, _CELL),
        "busy_units": zeros(_SLOTS * units, np.int32),
        "busy_counts": zeros(_SLOTS, np.int64),
        "first_cells": np.full(_SLOTS, -1),
        "free_tables": free_stack(_SLOTS),
        "events": zeros(chunks * _CHUNK, event),
        "chunk_before": zeros(chunks, np.int32),
        "free_chunks": free_stack(chunks),
        "timers": zeros(timers, event),
        "near": zeros(timers, ENTRY),
        "far": zeros(timers, ENTRY),
        "timer_after": zeros(timers, np.int32),
        "open_lists": zeros(_OPEN_LISTS, _LIST),
        "free_timers": free_stack(timers),
        "loose": zeros(MARGIN, ENTRY),
        "sorted": zeros(MARGIN, ENTRY),
        "tally": zeros(MARGIN, np.int64),
        "inbox": zeros(MARGIN, event),
        "outbox": zeros(neighbours * 4 * MARGIN, event),
        "outbox_counts": zeros(neighbours, np.int64),
    }  # fmt: skip


def make_room(s: State) -> None:
    """Grows whatever made the calendar ask for a pause."""
    calendar = s.calendar
    replenish(s, "free_chunks", "events", "chunk_before")
    replenish(s, "free_timers", "timers", "near", "far", "timer_after")
    if calendar["count"] < 0:  # a unit has more events than the sort has room for
        for name in ("loose", "sorted", "tally"):
            setattr(s, name, zeros(-2 * int(calendar["count"]), getattr(s, name).dtype))
        calendar["count"] = 0
    rows = int(calendar["outbox_rows"])
    if s.outbox_counts.max(initial=0) + 2 * MARGIN > rows:
        old = s.outbox.view(np.uint8).reshape(len(s.outbox_counts), -1)
        s.outbox = zeros(2 * len(s.outbox), s.outbox.dtype)
        s.outbox.view(np.uint8).reshape(len(old), -1)[:, : old.shape[1]] = old
        calendar["outbox_rows"] = 2 * rows


def joined(parts: list[np.ndarray]) -> np.ndarray:
    """Like np.concatenate, which would pack the fields of events that overlap."""
    rows = zeros(sum(part.size for part in parts), parts[0].dtype).reshape(-1, *parts[0].shape[1:])
    for part, end in zip(parts, np.cumsum([len(part) for part in parts]), strict=True):
        rows[end - len(part) : end] = part
    return rows


def add_events(s: State, events: np.ndarray) -> None:
    """Between two windows."""
    count = int(s.calendar["inbox_count"])
    if count + len(events) > len(s.inbox):
        resize(s, "inbox", 2 * (count + len(events)))
    s.inbox[count : count + len(events)] = events
    s.calendar["inbox_count"] = count + len(events)


def pending_events(s: State) -> np.ndarray:
    """Every event that has not run, between two windows."""
    calendar, counts = s.calendar, np.zeros(len(s.chunk_before), np.int64)
    counts[rows_in_use(s.free_chunks)] = _CHUNK
    last_chunks, last_places = np.divmod(s.cells["last_row"][s.cells["count"] > 0], _CHUNK)
    counts[last_chunks] = last_places + 1
    timer_rows = rows_in_use(s.free_timers)
    return joined([
        s.events[(np.arange(_CHUNK) < counts[:, None]).ravel()],
        s.timers[timer_rows[timer_rows != calendar["spent_timer"]]],
        s.inbox[calendar["inbox_cursor"] : calendar["inbox_count"]],
    ])  # fmt: skip


@inlined
def post(s: State, unit: int, inlet: int, sequence: int, time_ps: int) -> Record:
    """A new event, for the caller to fill in."""
    event = _place(s, unit, inlet, sequence, time_ps)
    _stamp(event, inlet, sequence, time_ps)
    return event


@inlined
def post_copy(s: State, source: Record, unit: int, inlet: int, sequence: int, time_ps: int) -> Any:
    """A new event with the contents of another."""
    event = _place(s, unit, inlet, sequence, time_ps)
    copy_record(event, source)
    _stamp(event, inlet, sequence, time_ps)
    return event


@inlined
def _stamp(event: Record, inlet: int, sequence: int, time_ps: int) -> None:
    event["time_ps"] = time_ps
    event["inlet"] = inlet
    event["sequence"] = sequence


@inlined
def _place(s: State, unit: int, inlet: int, sequence: int, time_ps: int) -> Record:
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
    if calendar["width_ps"] <= offset_ps < _SLOTS * calendar["width_ps"]:
        ahead = (offset_ps * calendar["reciprocal"]) >> _RECIPROCAL_BITS
        return _append(s, (calendar["slot"] + ahead) % _SLOTS, unit)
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
    timers = s.open_lists[bucket % _OPEN_LISTS]
    if timers["bucket"] == bucket:
        s.timer_after[timers["last_row"]] = row
    else:
        heap_push(s.far, calendar["far_count"], bucket * calendar["width_ps"], row)
        calendar["far_count"] += 1
    timers["bucket"], timers["last_row"], s.timer_after[row] = bucket, row, -1
    return s.timers[row]


@inlined
def _append(s: State, slot: int, unit: int) -> Record:
    if s.first_cells[slot] < 0:  # the table that was used last is still in the cache
        seldom()
        s.first_cells[slot] = s.free_tables[s.free_tables[0]] * s.calendar["units"]
        s.free_tables[0] -= 1
    first_cell = s.first_cells[slot]
    cell = s.cells[first_cell + unit]
    count = cell["count"]
    row = cell["last_row"] + 1
    if count % _CHUNK == 0:
        chunk = take(s, s.free_chunks)
        row = chunk * _CHUNK
        if count == 0:
            s.chunk_before[chunk] = -1
            s.busy_units[first_cell + s.busy_counts[slot]] = unit
            s.busy_counts[slot] += 1
        else:
            s.chunk_before[chunk] = cell["last_row"] // _CHUNK
    cell["last_row"] = row
    cell["count"] = count + 1
    prefetch(s.events, row + 1)
    return s.events[row]


@inlined
def has_event(s: State) -> bool:
    """Whether the running unit has an event left in this bucket."""
    return (s.calendar["cursor"] < s.calendar["count"]) | (s.calendar["near_count"] > 0)


@inlined
def peek(s: State) -> Record:
    """The first event of a unit that was just opened."""
    return s.events[row_of(s.sorted[0])]


@inlined
def pop(s: State) -> Record:
    """The running unit's next event, which stays valid until the one after is taken."""
    calendar = s.calendar
    cursor = calendar["cursor"]
    if calendar["near_count"] > 0:
        timer = s.near[0]
        if cursor >= calendar["count"] or precedes(
            timer["major"], timer["minor"], s.sorted[cursor]
        ):
            return _pop_timer(s)
    calendar["cursor"] = cursor + 1
    return s.events[row_of(s.sorted[cursor])]


@inlined
def _pop_timer(s: State) -> Record:
    calendar = s.calendar
    if calendar["spent_timer"] >= 0:
        give(s.free_timers, calendar["spent_timer"])
    calendar["spent_timer"] = row_of(s.near[0])
    heap_pop(s.near, calendar["near_count"])
    calendar["near_count"] -= 1
    _count_events(s, 1)
    return s.timers[calendar["spent_timer"]]


@inlined
def _count_events(s: State, count: int) -> None:
    s.calendar["events"] += count
    if s.calendar["events"] > s.control["pause_after_events"]:
        s.control["paused"] = 1


def set_window(s: State, next_ps: int) -> None:
    """From the bucket of the next event on any rank. Python calls this too."""
    calendar = s.calendar
    start_ps = calendar["window_start_ps"] = next_ps // calendar["width_ps"] * calendar["width_ps"]
    calendar["window_end_ps"] = start_ps + min(
        calendar["window_ps"], calendar["horizon_ps"] - start_ps
    )


@compiled
def open_window(s: State) -> None:
    """Moves up to the window's first bucket and files the events that other ranks sent."""
    calendar = s.calendar
    before_ps = calendar["window_start_ps"] - calendar["width_ps"]
    if before_ps > calendar["start_ps"]:
        _move_to(s, before_ps)
    while calendar["inbox_cursor"] < calendar["inbox_count"] and not s.control["paused"]:
        event = s.inbox[calendar["inbox_cursor"]]
        inlet = event["inlet"]
        unit = s.inlet_units[inlet]
        copy_record(_place(s, unit, inlet, event["sequence"], event["time_ps"]), event)
        calendar["inbox_cursor"] += 1
    if calendar["inbox_cursor"] == calendar["inbox_count"]:
        calendar["inbox_cursor"] = calendar["inbox_count"] = 0


@inlined
def _move_to(s: State, start_ps: int) -> None:
    calendar = s.calendar
    buckets = (start_ps - calendar["start_ps"]) // calendar["width_ps"]
    calendar["slot"] = (calendar["slot"] + buckets) % _SLOTS
    calendar["start_ps"] = start_ps


@compiled
def next_unit(s: State) -> bool:
    """Takes a step towards the next unit that has events. False once the window is done."""
    calendar = s.calendar
    while calendar["spent_chunk"] >= 0:
        give(s.free_chunks, calendar["spent_chunk"])
        calendar["spent_chunk"] = s.chunk_before[calendar["spent_chunk"]]
    calendar["cursor"] = calendar["count"] = 0

    slot = calendar["slot"]
    if calendar["far_count"] and s.far[0]["major"] <= calendar["start_ps"]:
        _bring_timer(s)
    elif calendar["units_run"] < s.busy_counts[slot]:
        first_cell = s.first_cells[slot]
        if calendar["units_run"] == 0 and 8 * s.busy_counts[slot] > calendar["units"]:
            _list_in_order(s, first_cell)
        _open_cell(s, s.cells[first_cell + s.busy_units[first_cell + calendar["units_run"]]])
    else:
        if s.busy_counts[slot]:
            give(s.free_tables, quotient(s.first_cells[slot], calendar["units"]))
        s.first_cells[slot], s.busy_counts[slot], calendar["units_run"] = -1, 0, 0
        calendar["next_ps"] = _next_bucket_ps(s)
        if calendar["next_ps"] >= calendar["window_end_ps"]:
            return False
        _move_to(s, calendar["next_ps"])
    return True


@inlined
def _bring_timer(s: State) -> None:
    """From the first far list into the running bucket."""
    row = s.far[0]["minor"]
    s.far[0]["minor"] = s.timer_after[row]
    if s.timer_after[row] < 0:
        heap_pop(s.far, s.calendar["far_count"])
        s.calendar["far_count"] -= 1
    unit = s.inlet_units[s.timers[row]["inlet"]]
    copy_record(_append(s, s.calendar["slot"], unit), s.timers[row])
    give(s.free_timers, row)


@inlined
def _list_in_order(s: State, first_cell: int) -> None:
    """Running units in order walks memory forwards, and leaves their events nearly sorted."""
    listed = first_cell
    for unit in range(s.calendar["units"]):
        if s.cells[first_cell + unit]["count"]:
            s.busy_units[listed] = unit
            listed += 1


@inlined
def _next_bucket_ps(s: State) -> int:
    calendar = s.calendar
    width_ps = calendar["width_ps"]
    far_ps = s.far[0]["major"] if calendar["far_count"] else NEVER_PS
    for ahead in range(1, _SLOTS):
        if s.busy_counts[(calendar["slot"] + ahead) % _SLOTS]:
            return min(far_ps, calendar["start_ps"] + ahead * width_ps)
    return far_ps


@inlined
def _open_cell(s: State, cell: Record) -> None:
    calendar = s.calendar
    count = int(cell["count"])
    if count > len(s.sorted):
        calendar["count"] = -count
        s.control["paused"] = 1
        return
    chunk = calendar["spent_chunk"] = cell["last_row"] // _CHUNK
    end, start_ps = count, calendar["start_ps"]
    entries = s.sorted if count < ordering.FEW else s.loose
    while end > 0:
        begin = (end - 1) // _CHUNK * _CHUNK
        if begin:
            for index in range(_CHUNK):
                prefetch(s.events, s.chunk_before[chunk] * _CHUNK + index)
        for index in range(begin, end):
            row = chunk * _CHUNK + index - begin
            event = s.events[row]
            major = pair(event["time_ps"] - start_ps, event["inlet"])
            ordering.fill(entries[index], major, pair(event["sequence"], row))
        chunk = s.chunk_before[chunk]
        end = begin
    if count >= ordering.FEW:
        ordering.spread(s.loose, count, calendar["width_ps"], s.tally, s.sorted)
    ordering.insertion_pass(s.sorted, 0, count, 1)
    cell["count"] = 0
    calendar["count"] = count
    calendar["units_run"] += 1
    if calendar["units_run"] < s.busy_counts[calendar["slot"]]:
        first_cell = s.first_cells[calendar["slot"]]
        coming = s.cells[first_cell + s.busy_units[first_cell + calendar["units_run"]]]
        for row in range(coming["last_row"] // _CHUNK * _CHUNK, coming["last_row"] + 1):
            prefetch(s.events, row)
    _count_events(s, count)
