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

from eidola_par.engine.ordering import ENTRY
from eidola_par.engine.pools import CONTROL, MARGIN, free_stack, replenish, resize, rows_in_use
from eidola_par.engine.state import State, record, words, zeros

NEVER_PS = 1 << 62
WIDEST_BUCKET_PS = 1 << 24
SEQUENCE_MASK = (1 << 31) - 1
EVENT_HEADER = [("time_ps", "i8"), ("inlet", "i4"), ("sequence", "i4")]

SLOTS = 128
RECIPROCAL_BITS = 55  # exact for times in the ring: SLOTS * WIDEST_BUCKET_PS ** 2
CHUNK = 16
OPEN_LISTS = 1024  # a bucket whose list was displaced starts another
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
            reciprocal=-(-(1 << RECIPROCAL_BITS) // width_ps),
        ),
        "inlet_units": inlet_units.astype(np.int32),
        "cells": zeros(SLOTS * units, _CELL),
        "busy_units": zeros(SLOTS * units, np.int32),
        "busy_counts": zeros(SLOTS, np.int64),
        "first_cells": np.full(SLOTS, -1),
        "free_tables": free_stack(SLOTS),
        "events": zeros(chunks * CHUNK, event),
        "chunk_before": zeros(chunks, np.int32),
        "free_chunks": free_stack(chunks),
        "timers": zeros(timers, event),
        "near": zeros(timers, ENTRY),
        "far": zeros(timers, ENTRY),
        "timer_after": zeros(timers, np.int32),
        "open_lists": zeros(OPEN_LISTS, _LIST),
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
    counts[rows_in_use(s.free_chunks)] = CHUNK
    last_chunks, last_places = np.divmod(s.cells["last_row"][s.cells["count"] > 0], CHUNK)
    counts[last_chunks] = last_places + 1
    timer_rows = rows_in_use(s.free_timers)
    return joined([
        s.events[(np.arange(CHUNK) < counts[:, None]).ravel()],
        s.timers[timer_rows[timer_rows != calendar["spent_timer"]]],
        s.inbox[calendar["inbox_cursor"] : calendar["inbox_count"]],
    ])  # fmt: skip
