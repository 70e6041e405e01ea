"""The memory of a detailed GPU, which local accesses, peers' accesses and polls all share.

The memory serves its requesters a line each in turn. This is the fluid limit of that round:
`served_bytes` is what every access has been given so far, so an access ends when that has grown
by its size, and only the first to end needs a timer. Pollers ask for a line each poll period and
cost no events. If a round outlasts the period, their clock runs slow, and loses `lost_ps`.
"""

import math

from eidola_par.engine.calendar import NEVER_PS
from eidola_par.engine.enqueue import post_copy
from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.machine import copy_record
from eidola_par.engine.pools import BURST, give, take
from eidola_par.engine.state import Record, State
from eidola_par.models import chance, lanes
from eidola_par.models.meters import charge_gpu
from eidola_par.models.port import post_to_gpu
from eidola_par.models.records import NONE, Inlet, Kind, Mark
from eidola_par.results.layout import GpuCounter

_ROUNDING_BYTES = 1e-3
_LONGEST_PS = 2e18


@inlined
def poll_stretch(s: State, memory: Record) -> float:
    """How many times slower than asked the pollers read."""
    if not memory["pollers"]:
        return 1.0
    round_ps = (memory["pollers"] + memory["requesters"]) * s.run["line_bytes"] * memory["byte_ps"]
    return max(1.0, round_ps / s.run["longest_poll_ps"])


@inlined
def _bytes_per_ps(s: State, memory: Record) -> float:
    """For each requester."""
    polled_ps = memory["pollers"] * s.run["line_bytes"] * memory["byte_ps"]
    polling = polled_ps / (poll_stretch(s, memory) * s.run["longest_poll_ps"]) if polled_ps else 0.0
    return (1 - polling) / (memory["requesters"] * memory["byte_ps"])


@compiled
def catch_up(s: State, memory: Record, now_ps: int) -> None:
    passed_ps, memory["updated_ps"] = now_ps - memory["updated_ps"], now_ps
    memory["lost_ps"] += passed_ps * (1 - 1 / poll_stretch(s, memory))
    if memory["requesters"]:
        memory["served_bytes"] += passed_ps * _bytes_per_ps(s, memory)
    else:
        memory["served_bytes"] = memory["inbound_bytes"] = 0.0


@compiled
def _set_timer(s: State, gpu_row: int, now_ps: int) -> None:
    """A timer that has become too early stays, and sets the next when it fires."""
    memory = s.memories[gpu_row]
    if memory["first"] != NONE:
        left_bytes = max(0.0, s.accesses[memory["first"]]["end_bytes"] - memory["served_bytes"])
        due_ps = now_ps + math.ceil(min(left_bytes / _bytes_per_ps(s, memory), _LONGEST_PS))
        if due_ps < memory["timer_ps"]:
            memory["timer_ps"] = due_ps
            post_to_gpu(s, gpu_row, Inlet.MEMORY, Kind.MEMORY, due_ps, 0)


@compiled
def add_pollers(s: State, gpu_row: int, count: int, now_ps: int) -> None:
    memory = s.memories[gpu_row]
    if memory["byte_ps"]:
        catch_up(s, memory, now_ps)
        memory["pollers"] += count
        _set_timer(s, gpu_row, now_ps)


@compiled
def _merge(s: State, first: int, second: int) -> int:
    """Joins two skew heaps of accesses."""
    root = above = NONE
    while first != NONE or second != NONE:
        if first == NONE or (
            second != NONE and s.accesses[second]["end_bytes"] < s.accesses[first]["end_bytes"]
        ):
            first, second = second, first
        if above == NONE:
            root = first
        else:
            s.accesses[above]["left"] = first
        if second == NONE:
            break
        access = s.accesses[first]
        above, first = first, access["right"]
        access["right"] = access["left"]
    return root


@compiled
def _enter(s: State, gpu_row: int, size_bytes: int, requesters: int, lane: int, now_ps: int) -> int:
    memory = s.memories[gpu_row]
    catch_up(s, memory, now_ps)
    row = take(s, s.free_accesses)
    access = s.accesses[row]
    access["end_bytes"] = memory["served_bytes"] + max(size_bytes, s.run["line_bytes"])
    if lane == NONE:  # a flag must not overtake its data
        memory["inbound_bytes"] = max(memory["inbound_bytes"], access["end_bytes"])
        access["end_bytes"] = memory["inbound_bytes"]
    access["gpu"], access["requesters"], access["lane"] = gpu_row, requesters, lane
    access["left"] = access["right"] = NONE
    memory["requesters"] += requesters
    memory["first"] = _merge(s, memory["first"], row)
    _set_timer(s, gpu_row, now_ps)
    return row


@compiled
def compute(
    s: State, row: int, least_ps: int, read_bytes: int, written_bytes: int, now_ps: int
) -> None:
    """Starts work that ends when both its arithmetic and its accesses have."""
    lane, line_bytes = s.lanes[row], s.run["line_bytes"]
    lane["least_ps"] = least_ps
    lane["reads"], lane["writes"] = -(-read_bytes // line_bytes), -(-written_bytes // line_bytes)
    size_bytes = (lane["reads"] + lane["writes"]) * line_bytes
    if size_bytes and s.memories[lane["gpu"]]["byte_ps"]:
        _enter(s, lane["gpu"], size_bytes, 1, row, now_ps)
    else:
        _end_compute(
            s, row, now_ps + int(min(size_bytes * s.idle_memory_byte_ps[0], _LONGEST_PS)), now_ps
        )


@inlined
def _end_compute(s: State, row: int, served_ps: int, now_ps: int) -> None:
    lane = s.lanes[row]
    gpu_row, since_ps = lane["gpu"], lane["since_ps"]
    nominal_ps = max(lane["least_ps"], served_ps - since_ps)
    lanes.wake(s, row, max(now_ps, chance.compute_end_ps(s, gpu_row, since_ps, nominal_ps)))


@inlined
def count_accesses(s: State, lane: Record, now_ps: int) -> None:
    if lane["reads"] | lane["writes"]:
        charge_gpu(s, lane["gpu"], GpuCounter.DATA_READS, lane["since_ps"], now_ps, lane["reads"])
        charge_gpu(s, lane["gpu"], GpuCounter.DATA_WRITES, lane["since_ps"], now_ps, lane["writes"])


@compiled
def take_in(s: State, gpu_row: int, train: Record, tail_ps: int, share: float) -> None:
    """A peer's write or read, or the share of it that no cache has. Each packet is a requester."""
    packets, size_bytes = int(train["packets"]), int(train["packet_bytes"])
    if train["marks"] & Mark.REQUEST:
        packet_bytes = s.ports[train["inlet"]]["payload_bytes"]
        packets = min(-(-train["size_bytes"] // packet_bytes), BURST)
        size_bytes = train["size_bytes"] // packets
    row = _enter(s, gpu_row, int(size_bytes * share), packets, NONE, train["time_ps"])
    copy_record(s.access_trains[row], train)
    s.access_trains[row]["time_ps"] = tail_ps


@compiled
def steal_lines(s: State, gpu_row: int, now_ps: int, lines: int) -> int:
    """Reads some lines between the others' accesses, which wait. Returns the time that each takes."""
    memory, line_bytes = s.memories[gpu_row], s.run["line_bytes"]
    catch_up(s, memory, now_ps)
    if memory["requesters"]:
        memory["served_bytes"] -= lines * line_bytes / memory["requesters"]
    return memory["latency_ps"] + int((1 + memory["requesters"]) * line_bytes * memory["byte_ps"])


@compiled
def end_accesses(s: State, gpu_row: int, now_ps: int) -> None:
    memory = s.memories[gpu_row]
    if now_ps != memory["timer_ps"]:
        return
    memory["timer_ps"] = NEVER_PS
    catch_up(s, memory, now_ps)
    for _ in range(BURST):
        row = memory["first"]
        if row == NONE:
            break
        access, train = s.accesses[row], s.access_trains[row]
        left_bytes = access["end_bytes"] - memory["served_bytes"]
        if left_bytes > _ROUNDING_BYTES + 1e-12 * access["end_bytes"]:
            break
        memory["first"] = _merge(s, access["left"], access["right"])
        memory["requesters"] -= access["requesters"]
        if access["lane"] != NONE:
            _end_compute(s, access["lane"], now_ps + memory["latency_ps"], now_ps)
        elif train["marks"] & Mark.LAST or (train["flow"] < 0 and not train["marks"] & Mark.REPLY):
            land_later(s, gpu_row, train, max(now_ps, train["time_ps"]) + memory["latency_ps"])
        give(s.free_accesses, row)
    _set_timer(s, gpu_row, now_ps)


@compiled
def land_later(s: State, gpu_row: int, train: Record, time_ps: int) -> None:
    landed = post_copy(
        s, train, s.gpus[gpu_row]["unit"], train["inlet"], train["sequence"], time_ps
    )
    landed["kind"] = Kind.LANDED
