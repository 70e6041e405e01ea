"""How a lane waits for a flag. Polls are counted in closed form, so a wait costs one event."""

import math

from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.pools import BURST
from eidola_par.engine.state import Record, State
from eidola_par.models import causes, flags, lanes, memory
from eidola_par.models.meters import charge_gpu
from eidola_par.models.port import post_to_gpu
from eidola_par.models.records import NONE, Inlet, Kind, Watch
from eidola_par.results.layout import NO_CAUSE, GpuCounter
from eidola_par.workload.isa import Activity


@compiled
def wait(s: State, row: int, activity: int, flag: int, count: int, now_ps: int) -> bool:
    """True if the flag has its count already; otherwise the lane blocks."""
    lane = s.lanes[row]
    entry = flags.find(s, lane["gpu"], flag)
    if activity == Activity.WAIT:
        charge_gpu(s, lane["gpu"], GpuCounter.FLAG_READS, now_ps, now_ps, 1)
    if entry["count"] >= count:
        return True
    lanes.begin(lane, activity, flag, now_ps)
    lane["needs"] = lane["wakes_at"] = count
    lane["watch"], lane["polls"] = Watch.DEPENDENCY, NONE
    if activity == Activity.WAIT and s.run["poll_ps"]:
        memory.add_pollers(s, lane["gpu"], 1, now_ps)
        lane["watch"], lane["lost_ps"] = Watch.SPIN, int(s.memories[lane["gpu"]]["lost_ps"])
    elif activity == Activity.WAIT:
        _sleep(s, lane, entry)
        lanes.vacate(s, row, now_ps)
    flags.enlist(s, entry, row)
    return False


@inlined
def _sleep(s: State, lane: Record, entry: Record) -> None:
    gpu = s.gpus[lane["gpu"]]
    lane["pc"] -= 1  # once awake, it checks its flag again
    lane["watch"] = Watch.LOG
    if gpu["monitored"] < s.run["monitor_capacity"]:
        gpu["monitored"] += 1
        lane["watch"] = Watch.MONITOR
        if s.run["wakes_on_write"]:
            lane["wakes_at"] = entry["count"] + 1


@compiled
def add_to_flag(s: State, gpu_row: int, flag: int, cause: int, now_ps: int) -> None:
    """Counts an arrival on a flag, unless there is no cause, and wakes the lanes that now have enough."""
    entry = flags.find(s, gpu_row, flag)
    if cause != NO_CAUSE:
        entry["count"], entry["cause"] = entry["count"] + 1, cause
    woken = 0
    while (
        entry["first_waiter"] != NONE
        and s.lanes[entry["first_waiter"]]["wakes_at"] <= entry["count"]
    ):
        if woken == BURST:
            post_to_gpu(s, gpu_row, Inlet.RELEASES, Kind.RELEASE, now_ps, flag)["flag"] = flag
            break
        row = entry["first_waiter"]
        lane = s.lanes[row]
        entry["first_waiter"], lane["needs"] = lane["next_waiter"], 0
        causes.release(s.threads[row], entry["cause"], now_ps)
        lanes.wake(s, row, _seen_ps(s, lane, entry, now_ps))
        woken += 1


@inlined
def _seen_ps(s: State, lane: Record, entry: Record, arrived_ps: int) -> int:
    """When a lane sees a flag: at its next poll, or once the monitor or its log has woken it."""
    if lane["watch"] == Watch.DEPENDENCY:
        return arrived_ps
    if lane["watch"] == Watch.MONITOR:
        s.gpus[lane["gpu"]]["monitored"] -= 1
        if s.run["wakes_one"]:
            arrived_ps = max(arrived_ps, entry["woken_ps"])
        entry["woken_ps"] = arrived_ps + s.run["wake_ps"]
        return entry["woken_ps"]
    waited_ps = _polled_ps(s, lane, arrived_ps)
    lane["polls"], poll_ps = _first_poll_from(s, lane, waited_ps)
    if lane["watch"] == Watch.LOG:
        return arrived_ps + poll_ps - waited_ps + s.run["wake_ps"]
    if poll_ps - waited_ps and s.memories[lane["gpu"]]["byte_ps"]:
        stretch = memory.poll_stretch(s, s.memories[lane["gpu"]])
        return arrived_ps + math.ceil((poll_ps - waited_ps) * stretch)
    return arrived_ps + poll_ps - waited_ps


@compiled
def _polled_ps(s: State, lane: Record, now_ps: int) -> int:
    """How long a lane has waited, by the pollers' clock."""
    own = s.memories[lane["gpu"]]
    if lane["watch"] != Watch.SPIN or not own["byte_ps"]:
        return now_ps - lane["since_ps"]
    memory.catch_up(s, own, now_ps)
    return max(0, now_ps - lane["since_ps"] - (int(own["lost_ps"]) - lane["lost_ps"]))


@inlined
def _periods_ps(s: State, lane: Record) -> tuple[int, int]:
    """The first time between polls, and the longest that it doubles to."""
    if lane["watch"] == Watch.LOG:
        return s.run["log_poll_ps"], s.run["log_poll_ps"]
    return s.run["poll_ps"], s.run["longest_poll_ps"]


@compiled
def _first_poll_from(s: State, lane: Record, waited_ps: int) -> tuple[int, int]:
    """The number and time of the first poll at or after a time; the read on entry is number 0."""
    period_ps, longest_ps = _periods_ps(s, lane)
    polls = poll_ps = 0
    while period_ps < longest_ps and poll_ps < waited_ps:
        polls, poll_ps, period_ps = polls + 1, poll_ps + period_ps, 2 * period_ps
    steady = max(0, -((poll_ps - waited_ps) // longest_ps))
    return polls + steady, poll_ps + steady * longest_ps


@compiled
def count_polls(s: State, lane: Record, now_ps: int) -> None:
    """Charges the reads after the first, each in the picosecond at which it happened."""
    gpu_row, at_ps, polls = lane["gpu"], lane["since_ps"], lane["polls"]
    if lane["watch"] == Watch.MONITOR:
        return
    if polls == NONE:  # the run ended first
        polls = _first_poll_from(s, lane, _polled_ps(s, lane, now_ps) + 1)[0] - 1
    elif lane["watch"] == Watch.LOG:
        now_ps = at_ps + polls * s.run["log_poll_ps"]
    else:
        memory.add_pollers(s, gpu_row, -1, now_ps)
    period_ps, longest_ps = _periods_ps(s, lane)
    while polls > 0 and period_ps < longest_ps:
        polls, at_ps, period_ps = polls - 1, at_ps + period_ps, 2 * period_ps
        charge_gpu(s, gpu_row, GpuCounter.FLAG_READS, at_ps, at_ps, 1)
    charge_gpu(s, gpu_row, GpuCounter.FLAG_READS, at_ps + 1, now_ps + 1, polls)
