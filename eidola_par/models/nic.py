"""A GPU's side of the fabric: cuts transfers into trains, and takes delivery."""

from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.machine import quotient
from eidola_par.engine.pools import give, take
from eidola_par.engine.state import Record, State
from eidola_par.models import causes, memory, trains, transfers, waits
from eidola_par.models.connected import senders
from eidola_par.models.meters import Log, charge_gpu, log_row
from eidola_par.models.port import call_source, offer
from eidola_par.models.records import NONE, Mark
from eidola_par.models.switch import route
from eidola_par.models.wire import (
    duration_ps,
    mix,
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
    serial = causes.log(s, lane_row, effect, peer_id, size_bytes, tag, now_ps)
    causes.log_pacing(s, copy_ps, step_ps)
    lane["sent_ps"], lane["sent_serial"] = now_ps, serial
    row = _new_transfer(s, lane["gpu"], peer_id, size_bytes, flag, tag, serial, marks)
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
    _send(s, lane["gpu"], lane_row, row, now_ps)


@compiled
def _new_transfer(
    s: State, gpu_row: int, target_id: int, size_bytes: int, flag: int, tag: int, serial: int,
    marks: int,
) -> int:  # fmt: skip
    row = take(s, s.free_outgoing)
    transfer = s.outgoing[row]
    transfer["target_id"], transfer["left_bytes"], transfer["flag"] = target_id, size_bytes, flag
    transfer["due_ps"] = 0
    transfer["flow"] = mix(mix(s.gpus[gpu_row]["id"], target_id), tag)
    transfer["gpu"], transfer["serial"], transfer["marks"] = gpu_row, serial, marks
    return row


@compiled
def _send(s: State, gpu_row: int, lane_row: int, row: int, now_ps: int) -> None:
    transfer = s.outgoing[row]
    port_row = route(s, gpu_row, transfer["target_id"], transfer["flow"])
    port = s.ports[port_row]
    transfer["lane"] = lane_row
    if len(s.gates) and s.gates[port_row]["connects"]:
        _count_unsent(s, lane_row)
        senders.enqueue(s, gpu_row, row, port_row, now_ps)
        return
    fits = transfer["left_bytes"] <= port["train_packets"] * port["payload_bytes"]
    if fits or transfer["marks"] & Mark.REQUEST:  # a request carries its size, and no payload
        transfer["marks"] |= Mark.WHOLE
    channel = transfer["flow"] % port["virtual_channels"]
    if transfer["marks"] & Mark.WHOLE and port["last_packets"] > 1:
        train = transfers.next_train(s, port, transfer, channel, now_ps)
        if trains.can_slip(s, port_row, train, now_ps):
            trains.slip(s, port_row, train)
            give(s.free_outgoing, row)
            return
    _count_unsent(s, lane_row)
    source_row = port_row * s.run["channels_per_port"] + channel
    source = s.sources[source_row]
    transfers.join_round(s.outgoing, source, row)
    if not source["busy"]:
        source["busy"] = 1
        call_source(s, port_row, channel, now_ps)


@inlined
def _count_unsent(s: State, lane_row: int) -> None:
    if lane_row != NONE:
        s.lanes[lane_row]["unsent"] += 1


@compiled
def take_turn(s: State, gpu_row: int, order: int, now_ps: int) -> None:
    """The last train has left: the next transfer in the round sends one."""
    source_row = s.nodes[gpu_row]["first_port"] * s.run["channels_per_port"] + order
    if len(s.gates) and s.gates[source_row // s.run["channels_per_port"]]["connects"]:
        senders.take_turn(s, source_row, now_ps)
        return
    source = s.sources[source_row]
    if source["serving"] != NONE:
        if s.outgoing[source["serving"]]["marks"] & Mark.LAST:
            transfers.retire(s, source["serving"], now_ps)
        else:
            transfers.join_round(s.outgoing, source, source["serving"])
    source["serving"] = source["first"]
    if source["serving"] == NONE:
        source["busy"] = 0
        return
    transfer = s.outgoing[source["serving"]]
    source["first"] = transfer["next"]
    port_row, channel = divmod(source_row, s.run["channels_per_port"])
    train = transfers.next_train(s, s.ports[port_row], transfer, channel, now_ps)
    transfer["left_bytes"] -= payload_bytes(train)
    transfer["marks"] = train["marks"]
    train["inlet"] = port_row  # a snapshot finds a queued train's node by this
    offer(s, port_row, train, now_ps)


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
    counter = GpuCounter.READ_BYTES if train["marks"] & Mark.REPLY else GpuCounter.RECEIVED_BYTES
    charge_gpu(s, port["node"], counter, began_ps, tail_ps, payload_bytes(train))
    if s.memories[port["node"]]["byte_ps"]:
        memory.take_in(s, port["node"], train, tail_ps)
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
        row = _new_transfer(s, gpu_row, origin_id, size_bytes, flag, 0, train["serial"], marks)
        _send(s, gpu_row, NONE, row, now_ps)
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
