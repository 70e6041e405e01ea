"""Transfers that a GPU has yet to send: their turns, their next train and their end."""

from eidola_par.engine.calendar import SEQUENCE_MASK
from eidola_par.engine.jit import inlined
from eidola_par.engine.pools import give
from eidola_par.engine.state import Column, Record, State
from eidola_par.models import causes, lanes
from eidola_par.models.hosts.records import ADDRESS_GRAIN_BYTES
from eidola_par.models.records import NONE, Kind, Mark
from eidola_par.models.wire import clip_gap, duration_ps, packet_wire_bytes
from eidola_par.workload.isa import Activity


@inlined
def join_round(members: Column, ends: Record, row: int) -> None:
    members[row]["next"] = NONE
    if ends["first"] == NONE:
        ends["first"] = row
    else:
        members[ends["last"]]["next"] = row
    ends["last"] = row


@inlined
def next_train(s: State, port: Record, transfer: Record, channel: int, now_ps: int) -> Record:
    train, packet_bytes = s.new_train, transfer["packet_bytes"]
    left_bytes = 0 if transfer["marks"] & Mark.REQUEST else transfer["left_bytes"]
    size_bytes = min(left_bytes, transfer["train_bytes"])
    packets = 1 if size_bytes <= packet_bytes else -(-size_bytes // packet_bytes)
    train["kind"], train["time_ps"], train["gap_ps"] = Kind.TRAIN, now_ps, 0
    train["size_bytes"] = transfer["left_bytes"] - left_bytes  # a span of 0, or what is requested
    train["packets"], train["packet_bytes"] = packets, min(size_bytes, packet_bytes)
    train["last_bytes"] = size_bytes - (packets - 1) * packet_bytes
    train["origin_id"], train["target_id"] = s.gpus[port["node"]]["id"], transfer["target_id"]
    train["flow"], train["serial"] = transfer["flow"], transfer["serial"]
    if transfer["address"] != NONE:
        train["flow"] = transfer["address"] // ADDRESS_GRAIN_BYTES & SEQUENCE_MASK
    train["flag"], train["channel"], train["arrival_channel"] = transfer["flag"], channel, NONE
    train["marks"] = transfer["marks"] | (Mark.LAST.value if size_bytes == left_bytes else 0)
    if size_bytes == left_bytes and transfer["due_ps"] > now_ps:
        first_ps = duration_ps(port, packet_wire_bytes(port, train["packet_bytes"]), 0)
        train["span_ps"] = max(0, transfer["due_ps"] - now_ps - first_ps)
        train["gap_ps"] = clip_gap(train["span_ps"])
    return train


@inlined
def retire(s: State, row: int, now_ps: int) -> None:
    lane_row = s.outgoing[row]["lane"]
    give(s.free_outgoing, row)
    if lane_row != NONE:
        lane = s.lanes[lane_row]
        lane["unsent"] -= 1
        if lane["unsent"] == 0 and lane["activity"] == Activity.DRAIN:
            cause = causes.cause_id(s.gpus[lane["gpu"]]["id"], s.outgoing[row]["serial"])
            causes.release(s.threads[lane_row], cause, now_ps)
            lanes.wake(s, lane_row, now_ps)
