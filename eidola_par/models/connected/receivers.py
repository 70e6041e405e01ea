"""The receiving end of a connection.

Data lands as it arrives. A transfer ends, and its flag rises, only when every packet that the
connection sent before its last has arrived too.
"""

from eidola_par.engine.calendar import SEQUENCE_MASK
from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.machine import copy_record
from eidola_par.engine.pools import BURST, give, take
from eidola_par.engine.state import Record, State
from eidola_par.models import flags, nic
from eidola_par.models.connected import gates, notices, steering
from eidola_par.models.connected.congestion import ACK_BYTES
from eidola_par.models.connected.records import Key, Signal
from eidola_par.models.records import NONE, Kind, Mark
from eidola_par.models.wire import own_sequence
from eidola_par.topology.protocols import Congestion


@inlined
def _receiver(s: State, gpu_row: int, packet: Record) -> Record:
    entry = flags.find(
        s, gpu_row, Key.RECEIVER + (int(packet["origin_id"]) << 32) + int(packet["flow"])
    )
    if entry["count"] == 0:
        entry["count"], entry["receiver"] = 1, take(s, s.free_receivers)
        receiver, gpu = s.receivers[entry["receiver"]], s.gpus[gpu_row]
        gpu["connections"] += 1
        receiver["gpu"], receiver["number"] = gpu_row, gpu["connections"]
    return s.receivers[entry["receiver"]]


@inlined
def _early_key(receiver: Record, number: int) -> int:
    return Key.EARLY + (receiver["number"] << 32) + number


@compiled
def receive(s: State, gpu_row: int, packet: Record) -> None:
    now_ps, receiver = packet["time_ps"], _receiver(s, gpu_row, packet)
    gates.leave(s, packet, now_ps, now_ps)
    _answer(s, gpu_row, receiver, packet)
    if packet["number"] == receiver["expected"]:
        nic.absorb(s, packet)
        receiver["expected"] = (receiver["expected"] + 1) & SEQUENCE_MASK
        _catch_up(s, receiver, packet)
        return
    entry = flags.find(s, gpu_row, _early_key(receiver, int(packet["number"])))
    receiver["early"], entry["held"] = receiver["early"] + 1, NONE
    if packet["marks"] & Mark.LAST:
        entry["held"], entry["tail_ps"] = take(s, s.free_queued), now_ps + packet["span_ps"]
        copy_record(s.queued[entry["held"]], packet)
        s.queued[entry["held"]]["kind"] = Kind.LANDED
        packet["marks"] &= ~Mark.LAST.value
    if not packet["marks"] & Mark.REQUEST:
        nic.absorb(s, packet)


@compiled
def go_on(s: State, gpu_row: int, reminder: Record) -> None:
    _catch_up(s, _receiver(s, gpu_row, reminder), reminder)


@compiled
def _catch_up(s: State, receiver: Record, cause: Record) -> None:
    """Passes the packets that came early, and ends the transfers that they were the last of."""
    ended, now_ps = 0, cause["time_ps"]
    while receiver["early"]:
        key = _early_key(receiver, receiver["expected"])
        row = flags.locate(s, receiver["gpu"], key)
        if row == NONE:
            return
        if ended == BURST // 16:  # each may wake a burst of lanes
            gates.wait(s, cause["inlet"], cause, now_ps)["kind"] = Kind.CATCH_UP
            return
        held, tail_ps = s.flags[row]["held"], s.flags[row]["tail_ps"]
        flags.forget(s, receiver["gpu"], key)
        receiver["early"] -= 1
        receiver["expected"] = (receiver["expected"] + 1) & SEQUENCE_MASK
        if held != NONE:
            end, ended = s.queued[held], ended + 1
            end["time_ps"], end["packet_bytes"], end["last_bytes"] = now_ps, 0, 0
            end["sequence"] = own_sequence(s.ports[end["inlet"]])
            if not end["marks"] & Mark.REQUEST:
                end["span_ps"] = max(0, tail_ps - now_ps)
            nic.absorb(s, end)
            give(s.free_queued, held)


@inlined
def _answer(s: State, gpu_row: int, receiver: Record, packet: Record) -> None:
    protocol = s.protocols[steering.protocol_to(s, gpu_row, packet["origin_id"])]
    marks, now_ps, notice = packet["marks"], packet["time_ps"], s.new_train
    receiver["received_bytes"] += packet["packet_bytes"]
    if protocol["congestion"] == Congestion.UEC:
        is_enough = receiver["received_bytes"] - receiver["acked_bytes"] >= ACK_BYTES
        if is_enough or marks & (Signal.ACKNOWLEDGE | Signal.CONGESTED):
            copy_record(notice, packet)
            notice["kind"] = Kind.ACK
            notice["size_bytes"] = receiver["acked_bytes"] = receiver["received_bytes"]
            notices.pass_on(s, gpu_row, notice)
    elif (
        protocol["congestion"] == Congestion.DCQCN
        and marks & Signal.CONGESTED
        and now_ps >= receiver["notice_ps"]
    ):
        copy_record(notice, packet)
        notice["kind"], receiver["notice_ps"] = Kind.SLOW_DOWN, now_ps + protocol["notice_ps"]
        notices.pass_on(s, gpu_row, notice)
