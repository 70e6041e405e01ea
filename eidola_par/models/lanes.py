"""The life of a lane: starting, waking, holding a compute unit, and ending."""

from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.machine import copy_record
from eidola_par.engine.pools import give, take
from eidola_par.engine.state import Record, State
from eidola_par.models import causes
from eidola_par.models.port import post_to_gpu
from eidola_par.models.records import NONE, Inlet, Kind
from eidola_par.models.wire import next_sequence
from eidola_par.results.layout import NO_CAUSE, Effect
from eidola_par.workload.isa import NO_LABEL, REGISTERS, Activity


@compiled
def spawn(s: State, gpu_row: int, routine_number: int, parent_row: int, now_ps: int) -> int:
    row = take(s, s.free_lanes)
    lane, routine = s.lanes[row], s.routines[routine_number]
    lane["alive"], lane["gpu"], lane["pc"] = 1, gpu_row, routine["start"]
    lane["parent"], lane["order"] = parent_row, next_sequence(s.gpus[gpu_row])
    lane["children"] = lane["unsent"] = lane["needs"] = lane["shares"] = lane["placed"] = 0
    lane["name"], lane["quiet"], lane["workgroup"] = routine["label"], routine["quiet"], NONE
    lane["born_ps"], lane["sent_ps"] = now_ps, NONE
    causes.release(s.threads[row], NO_CAUSE, now_ps)
    if parent_row != NONE:
        parent = s.lanes[parent_row]
        copy_record(s.threads[row], s.threads[parent_row])
        parent["children"] += 1
        lane["quiet"] |= parent["quiet"]
        if routine["label"] == NO_LABEL:
            lane["name"] = parent["name"]
    copy_record(s.birth_threads[row], s.threads[row])
    s.registers[row * REGISTERS] = s.gpus[gpu_row]["id"]
    begin(lane, Activity.OVERHEAD, NO_LABEL, now_ps)
    wake(s, row, now_ps)
    return row


@inlined
def begin(lane: Record, activity: int, label: int, now_ps: int) -> None:
    lane["activity"], lane["label"], lane["since_ps"] = activity, label, now_ps


@compiled
def wake(s: State, row: int, time_ps: int) -> None:
    """Runs a lane at the first clock edge from this time on; at one edge, older lanes first."""
    edge_ps, lane = time_ps + -time_ps % s.run["edge_ps"], s.lanes[row]
    post_to_gpu(s, lane["gpu"], Inlet.LANES, Kind.LANE, edge_ps, lane["order"])["row"] = row


@inlined
def end(s: State, row: int, now_ps: int) -> None:
    lane = s.lanes[row]
    vacate(s, row, now_ps)
    lane["alive"] = 0
    give(s.free_lanes, row)
    if lane["parent"] == NONE:
        gpu = s.gpus[lane["gpu"]]
        serial = causes.log(s, row, Effect.END, gpu["id"], 0, 0, now_ps)
        causes.may_be_last(gpu, causes.cause_id(gpu["id"], serial), now_ps)
    else:
        parent = s.lanes[lane["parent"]]
        parent["children"] -= 1
        if parent["children"] == 0 and parent["activity"] == Activity.JOIN:
            copy_record(s.threads[lane["parent"]], s.threads[row])
            wake(s, lane["parent"], now_ps)


@compiled
def occupy(s: State, row: int, now_ps: int) -> bool:
    """Takes the lane's shares of a compute unit, or queues it for them and returns False."""
    lane = s.lanes[row]
    gpu = s.gpus[lane["gpu"]]
    if gpu["first_queued"] == NONE and lane["shares"] <= gpu["free_shares"]:
        gpu["free_shares"] -= lane["shares"]
        lane["placed"] = 1
        return True
    lane["next_waiter"] = NONE
    if gpu["first_queued"] == NONE:
        gpu["first_queued"] = row
    else:
        s.lanes[gpu["last_queued"]]["next_waiter"] = row
    gpu["last_queued"] = row
    begin(lane, Activity.DISPATCH, NO_LABEL, now_ps)
    return False


@compiled
def vacate(s: State, leaving_row: int, now_ps: int) -> None:
    """Frees a lane's shares for those that queue, first come first served."""
    lane = s.lanes[leaving_row]
    if not lane["placed"]:
        return
    gpu = s.gpus[lane["gpu"]]
    gpu["free_shares"] += lane["shares"]
    lane["placed"] = 0
    # At most the largest occupancy of lanes fits into what one lane held.
    while (
        gpu["first_queued"] != NONE and s.lanes[gpu["first_queued"]]["shares"] <= gpu["free_shares"]
    ):
        row = gpu["first_queued"]
        gpu["first_queued"] = s.lanes[row]["next_waiter"]
        gpu["free_shares"] -= s.lanes[row]["shares"]
        s.lanes[row]["placed"] = 1
        copy_record(s.threads[row], s.threads[leaving_row])
        wake(s, row, now_ps)


@inlined
def give_to_parent(s: State, lane: Record, child: Record) -> None:
    lane["children"] -= 1
    s.lanes[lane["parent"]]["children"] += 1
    child["parent"] = lane["parent"]


@inlined
def hand_over(launcher: Record, workgroup: Record) -> None:
    """A forked work-group takes the place that its launcher waited for."""
    workgroup["workgroup"], launcher["workgroup"] = launcher["workgroup"], NONE
    workgroup["shares"], workgroup["placed"] = launcher["shares"], launcher["placed"]
    launcher["shares"] = launcher["placed"] = 0
