"""Flags, and the lanes that wait for them. A flag exists from its first use until forgotten."""

import numpy as np

from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.pools import give, rows_in_use, take
from eidola_par.engine.state import Record, State
from eidola_par.models.records import NONE
from eidola_par.models.wire import mix
from eidola_par.topology import routes


def empty_buckets(flag_rows: int) -> np.ndarray:
    return np.full(1 << flag_rows.bit_length(), NONE, np.int32)


def rehash(s: State) -> None:
    """Chains the flags into buckets that suit the size of their pool."""
    s.flag_buckets, rows = empty_buckets(len(s.flags)), rows_in_use(s.free_flags)
    gpus, flags = s.flags["gpu"][rows], s.flags["flag"][rows]
    buckets = routes.mix(gpus + (flags >> 32), flags) & (len(s.flag_buckets) - 1)
    order = np.argsort(buckets)
    rows, buckets = rows[order], buckets[order]
    s.flags["next"][rows] = np.where(np.diff(buckets, prepend=NONE), NONE, np.roll(rows, 1))
    is_last = np.diff(buckets, append=NONE) != 0
    s.flag_buckets[buckets[is_last]] = rows[is_last]


@inlined
def _bucket(s: State, gpu_row: int, flag: int) -> int:
    return mix(gpu_row + (flag >> 32), flag) & (len(s.flag_buckets) - 1)


@inlined
def locate(s: State, gpu_row: int, flag: int) -> int:
    row = s.flag_buckets[_bucket(s, gpu_row, int(flag))]
    while row != NONE and (s.flags[row]["flag"] != flag or s.flags[row]["gpu"] != gpu_row):
        row = s.flags[row]["next"]
    return row


@compiled
def find(s: State, gpu_row: int, flag: int) -> Record:
    row = locate(s, gpu_row, flag)
    if row == NONE:
        bucket = _bucket(s, gpu_row, int(flag))
        row = take(s, s.free_flags)
        entry = s.flags[row]
        entry["gpu"], entry["flag"], entry["next"] = gpu_row, flag, s.flag_buckets[bucket]
        entry["count"], entry["first_waiter"], entry["woken_ps"] = 0, NONE, 0
        entry["ended"] = entry["tail_ps"] = entry["passed_bytes"] = 0
        s.flag_buckets[bucket] = row
    return s.flags[row]


@compiled
def forget(s: State, gpu_row: int, flag: int) -> None:
    bucket = _bucket(s, gpu_row, int(flag))
    before, row = NONE, s.flag_buckets[bucket]
    while row != NONE and (s.flags[row]["flag"] != flag or s.flags[row]["gpu"] != gpu_row):
        before, row = row, s.flags[row]["next"]
    if row == NONE:
        return
    if before == NONE:
        s.flag_buckets[bucket] = s.flags[row]["next"]
    else:
        s.flags[before]["next"] = s.flags[row]["next"]
    give(s.free_flags, row)


@compiled
def enlist(s: State, entry: Record, lane_row: int) -> None:
    """Keeps a flag's waiters in the order of the counts that wake them."""
    lane = s.lanes[lane_row]
    before, after = NONE, entry["first_waiter"]
    if after != NONE and s.lanes[entry["last_waiter"]]["wakes_at"] <= lane["wakes_at"]:
        before, after = entry["last_waiter"], NONE
    while after != NONE and s.lanes[after]["wakes_at"] <= lane["wakes_at"]:
        before, after = after, s.lanes[after]["next_waiter"]
    lane["next_waiter"] = after
    if before == NONE:
        entry["first_waiter"] = lane_row
    else:
        s.lanes[before]["next_waiter"] = lane_row
    if after == NONE:
        entry["last_waiter"] = lane_row
