"""Flags, and the lanes that wait for them. A flag exists from its first use until forgotten."""

from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.pools import BURST, give, take
from eidola_par.engine.state import Record, State
from eidola_par.models.port import post_to_gpu
from eidola_par.models.records import NONE, Inlet, Kind
from eidola_par.models.switch import mix
from eidola_par.workload.isa import Activity


@inlined
def _bucket(s: State, gpu_row: int, flag: int) -> int:
    return mix(gpu_row, flag) & (len(s.flag_buckets) - 1)


@compiled
def find(s: State, gpu_row: int, flag: int) -> Record:
    key, bucket = (gpu_row << 32) | int(flag), _bucket(s, gpu_row, int(flag))
    row = s.flag_buckets[bucket]
    while row != NONE and s.flags[row]["key"] != key:
        row = s.flags[row]["next"]
    if row == NONE:
        row = take(s, s.free_flags)
        entry = s.flags[row]
        entry["key"], entry["next"] = key, s.flag_buckets[bucket]
        entry["count"], entry["first_waiter"] = 0, NONE
        s.flag_buckets[bucket] = row
    return s.flags[row]


@compiled
def forget(s: State, gpu_row: int, flag: int) -> None:
    key, bucket = (gpu_row << 32) | int(flag), _bucket(s, gpu_row, int(flag))
    before, row = NONE, s.flag_buckets[bucket]
    while row != NONE and s.flags[row]["key"] != key:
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
    """Keeps a flag's waiters in the order of the counts that they need."""
    lane = s.lanes[lane_row]
    before, after = NONE, entry["first_waiter"]
    if after != NONE and s.lanes[entry["last_waiter"]]["needs"] <= lane["needs"]:
        before, after = entry["last_waiter"], NONE
    while after != NONE and s.lanes[after]["needs"] <= lane["needs"]:
        before, after = after, s.lanes[after]["next_waiter"]
    lane["next_waiter"] = after
    if before == NONE:
        entry["first_waiter"] = lane_row
    else:
        s.lanes[before]["next_waiter"] = lane_row
    if after == NONE:
        entry["last_waiter"] = lane_row


@compiled
def add(s: State, gpu_row: int, flag: int, arrivals: int, now_ps: int) -> None:
    """Counts arrivals on a flag, and wakes the lanes that now have enough."""
    entry = find(s, gpu_row, flag)
    entry["count"] += arrivals
    woken = 0
    while (
        entry["first_waiter"] != NONE and s.lanes[entry["first_waiter"]]["needs"] <= entry["count"]
    ):
        if woken == BURST:
            post_to_gpu(s, gpu_row, Inlet.SIGNALS, Kind.RELEASE, now_ps, flag)["flag"] = flag
            break
        lane_row = entry["first_waiter"]
        lane = s.lanes[lane_row]
        entry["first_waiter"] = lane["next_waiter"]
        lane["needs"] = 0
        wake(
            s, lane_row, _seen_ps(s, lane, now_ps) if lane["activity"] == Activity.WAIT else now_ps
        )
        woken += 1


@inlined
def _seen_ps(s: State, lane: Record, arrived_ps: int) -> int:
    """When a waiting lane sees a flag: at its next poll, or once a monitor has woken it."""
    poll_ps = s.run["poll_ps"]
    if poll_ps:
        return arrived_ps + (lane["since_ps"] - arrived_ps) % poll_ps
    return arrived_ps + (s.run["wake_ps"] if arrived_ps > lane["since_ps"] else 0)


@compiled
def wake(s: State, lane_row: int, time_ps: int) -> None:
    """Runs a lane at the first clock edge from this time on; at one edge, older lanes first."""
    edge_ps = time_ps + -time_ps % s.run["edge_ps"]
    lane = s.lanes[lane_row]
    post_to_gpu(s, lane["gpu"], Inlet.LANES, Kind.LANE, edge_ps, lane["order"])["row"] = lane_row
