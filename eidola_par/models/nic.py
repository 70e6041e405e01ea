"""An eidolon's side of the fabric: starts transfers, and takes delivery."""

from eidola_par.engine.calendar import SEQUENCE_MASK
from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.machine import quotient
from eidola_par.engine.state import Record, State
from eidola_par.models import causes, memory, sending, waits
from eidola_par.models.hosts import access, paths, reads
from eidola_par.models.meters import Log, charge_gpu, log_row
from eidola_par.models.records import NONE, Mark
from eidola_par.models.wire import (
    duration_ps,
    packet_wire_bytes,
    payload_bytes,
    return_credit,
)
from eidola_par.results.layout import Effect, GpuCounter
from eidola_par.workload.isa import NO_FLAG


@compiled
def issue(
    s: State, lane_row: int, peer_id: int, size_bytes: int, flag: int, tag: int, marks: int,
    copy_ps: int, step_ps: int, now_ps: int,
) -> None:  # fmt: skip
    """Starts a lane's write or read. A write's last byte leaves no sooner than its two times."""
    lane = s.lanes[lane_row]
    gpu = s.gpus[lane["gpu"]]
    is_read, in_switch = marks == Mark.REQUEST, marks >= Mark.MULTICAST
    effect = Effect.READ if is_read else Effect.WRITE
    serial = causes.log(s, lane_row, effect, peer_id, size_bytes, tag & SEQUENCE_MASK, now_ps)
    causes.log_pacing(s, copy_ps, step_ps)
    lane["sent_ps"], lane["sent_serial"] = now_ps, serial
    row = sending.new_transfer(s, lane["gpu"], peer_id, size_bytes, flag, tag, serial, marks)
    s.outgoing[row]["due_ps"] = now_ps + copy_ps + step_ps
    if in_switch:
        s.outgoing[row]["flow"] = tag
    own, other = (quotient(gpu["id"], s.run["gpus_a_row"]), quotient(peer_id, s.run["gpus_a_row"]))
    source, target = (other, own) if is_read else (own, other)
    s.matrix[source * s.run["matrix_rows"] + target] += size_bytes
    if lane["quiet"] or in_switch:
        s.run["unlogged"] = 1
    else:
        s.outgoing[row]["marks"] |= Mark.LOGGED
        entry = log_row(s, Log.TRANSFERS, s.transfers)
        entry["gpu"], entry["serial"], entry["peer"] = gpu["id"], serial, peer_id
        entry["bytes"], entry["flag"], entry["tag"] = size_bytes, flag, tag
        entry["is_read"], entry["issued_ps"], entry["pace_ps"] = is_read, now_ps, copy_ps + step_ps
    if len(s.engines):
        paths.start(s, lane["gpu"], lane_row, row, tag, now_ps)
    else:
        sending.send(s, lane["gpu"], lane_row, row, now_ps)


@inlined
def receive(s: State, train: Record) -> None:
    if s.ports[train["inlet"]]["input_bytes"]:
        return_credit(s, train, train["time_ps"])
    absorb(s, train)


@compiled
def absorb(s: State, train: Record) -> None:
    port, now_ps = s.ports[train["inlet"]], train["time_ps"]
    tail_ps = now_ps + (0 if train["marks"] & Mark.REQUEST else train["span_ps"])
    began_ps = now_ps - duration_ps(port, packet_wire_bytes(port, train["packet_bytes"]), 0)
    is_reply, is_staged = (train["marks"] & Mark.REPLY) != 0, train["flow"] < 0
    if is_reply or not is_staged:  # staged data counts once, when its target has fetched it
        counter = GpuCounter.READ_BYTES if is_reply and not is_staged else GpuCounter.RECEIVED_BYTES
        charge_gpu(s, port["node"], counter, began_ps, tail_ps, payload_bytes(train))
    if len(s.engines) and not is_reply and (is_staged or s.engines[port["node"]]["is_host"]):
        access.arrive(s, port["node"], train)
    elif s.memories[port["node"]]["byte_ps"]:
        memory.take_in(s, port["node"], train, tail_ps, 1.0)
    elif train["marks"] & Mark.LAST and tail_ps == now_ps:
        land(s, train)
    elif train["marks"] & Mark.LAST:
        memory.land_later(s, port["node"], train, tail_ps)


@compiled
def land(s: State, train: Record) -> None:
    """The last byte of a transfer has arrived."""
    gpu_row, now_ps = s.ports[train["inlet"]]["node"], train["time_ps"]
    origin_id, flag = int(train["origin_id"]), int(train["flag"])
    s.run["end_ps"] = max(s.run["end_ps"], now_ps)
    if train["marks"] & Mark.REQUEST:
        marks, size_bytes = Mark.REPLY | (train["marks"] & Mark.LOGGED), train["size_bytes"]
        row = sending.new_transfer(
            s, gpu_row, origin_id, size_bytes, flag, 0, train["serial"], marks
        )
        if len(s.engines):
            s.outgoing[row]["flow"] = NONE if train["flow"] < 0 else s.outgoing[row]["flow"]
            paths.frame(s, gpu_row, row)
        sending.send(s, gpu_row, NONE, row, now_ps)
        return
    if len(s.engines) and train["packets"] and train["marks"] & Mark.REPLY:
        reads.take_piece(s, gpu_row, train)
        return
    if train["flow"] < 0:
        paths.relay(s, gpu_row, train)
        return
    issuer_id = int(train["target_id"]) if train["marks"] & Mark.REPLY else origin_id
    cause = causes.cause_id(issuer_id, train["serial"])
    causes.may_be_last(s.gpus[gpu_row], cause, now_ps)
    if train["marks"] & Mark.LOGGED:
        entry = log_row(s, Log.ARRIVALS, s.arrivals)
        entry["gpu"], entry["issuer"] = train["target_id"], issuer_id
        entry["serial"], entry["arrived_ps"] = train["serial"], now_ps
    if flag != NO_FLAG:
        waits.add_to_flag(s, gpu_row, flag, cause, now_ps)
