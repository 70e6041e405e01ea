"""Takes a window's events from the calendar: bucket by bucket, unit by unit, in order."""

from eidola_par.engine import ordering
from eidola_par.engine.calendar import CHUNK, NEVER_PS, SLOTS
from eidola_par.engine.enqueue import append, place
from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.machine import copy_record, prefetch, quotient
from eidola_par.engine.ordering import heap_pop, pair, precedes, row_of
from eidola_par.engine.pools import give
from eidola_par.engine.state import Record, State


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
        copy_record(place(s, unit, inlet, event["sequence"], event["time_ps"]), event)
        calendar["inbox_cursor"] += 1
    if calendar["inbox_cursor"] == calendar["inbox_count"]:
        calendar["inbox_cursor"] = calendar["inbox_count"] = 0


@inlined
def _move_to(s: State, start_ps: int) -> None:
    calendar = s.calendar
    buckets = (start_ps - calendar["start_ps"]) // calendar["width_ps"]
    calendar["slot"] = (calendar["slot"] + buckets) % SLOTS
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
    copy_record(append(s, s.calendar["slot"], unit), s.timers[row])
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
    for ahead in range(1, SLOTS):
        if s.busy_counts[(calendar["slot"] + ahead) % SLOTS]:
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
    chunk = calendar["spent_chunk"] = cell["last_row"] // CHUNK
    end, start_ps = count, calendar["start_ps"]
    entries = s.sorted if count < ordering.FEW else s.loose
    while end > 0:
        begin = (end - 1) // CHUNK * CHUNK
        if begin:
            for index in range(CHUNK):
                prefetch(s.events, s.chunk_before[chunk] * CHUNK + index)
        for index in range(begin, end):
            row = chunk * CHUNK + index - begin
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
        for row in range(coming["last_row"] // CHUNK * CHUNK, coming["last_row"] + 1):
            prefetch(s.events, row)
    _count_events(s, count)
