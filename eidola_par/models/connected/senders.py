"""The sending end of a connection: one for each target and flow of a GPU.

Connections take turns on a port, and a connection's transfers take turns in it.
"""

from eidola_par.engine.calendar import NEVER_PS, SEQUENCE_MASK
from eidola_par.engine.jit import compiled, inlined, only_with
from eidola_par.engine.machine import copy_record
from eidola_par.engine.pools import give, take
from eidola_par.engine.state import Record, State
from eidola_par.models import flags, transfers
from eidola_par.models.connected import congestion, gates, steering
from eidola_par.models.connected.records import Key, Signal
from eidola_par.models.port import call_source, offer, post_to_gpu
from eidola_par.models.records import NONE, Inlet, Kind, Mark
from eidola_par.models.wire import packet_wire_bytes

_KEPT_MARKS = Mark.LAST | Mark.REQUEST | Mark.REPLY | Mark.LOGGED


@inlined
def _entry(s: State, gpu_row: int, target_id: int, flow: int) -> Record:
    return flags.find(s, gpu_row, Key.SENDER + (int(target_id) << 32) + int(flow))


@only_with("connections")
def enqueue(s: State, gpu_row: int, row: int, port_row: int, now_ps: int) -> None:
    """Adds a transfer to its connection. `port_row` is a port that could send it."""
    transfer = s.outgoing[row]
    entry = _entry(s, gpu_row, transfer["target_id"], transfer["flow"])
    if entry["count"] == 0:
        entry["count"], entry["sender"] = 1, take(s, s.free_senders)
        sender, gpu = s.senders[entry["sender"]], s.gpus[gpu_row]
        gpu["connections"] += 1
        sender["gpu"], sender["number"] = gpu_row, gpu["connections"]
        sender["target_id"], sender["flow"] = transfer["target_id"], transfer["flow"]
        sender["first"] = sender["first_lost"] = sender["sent_ps"] = NONE
        sender["protocol"] = s.gates[port_row]["protocol"]
        protocol = s.protocols[sender["protocol"]]
        congestion.start(protocol, sender, protocol["ports"] * gates.rate_of(s.ports[port_row]))
    transfers.join_round(s.outgoing, s.senders[entry["sender"]], row)
    _schedule(s, entry["sender"], now_ps)


@compiled
def _schedule(s: State, row: int, now_ps: int) -> None:
    """Queues a connection at a port, if it has a packet, may send it and has a route."""
    sender = s.senders[row]
    if sender["is_due"]:
        return
    if sender["first"] == NONE and sender["first_lost"] == NONE:
        sender["sent_ps"], sender["probe_bytes"] = NONE, 0
        return
    if not congestion.is_open(s.protocols[sender["protocol"]], sender):
        return
    gpu_row, target_id, flow, wake_ps = (
        sender["gpu"],
        sender["target_id"],
        sender["flow"],
        sender["ready_ps"],
    )
    if wake_ps <= now_ps:
        port_row = steering.choose(s, gpu_row, target_id, flow, sender["packets"], now_ps)
        if port_row != NONE:
            sender["is_due"] = 1
            s.gates[port_row]["waiting"] += 1
            channel = flow % s.ports[port_row]["virtual_channels"]
            source = s.rounds[port_row * s.run["channels_per_port"] + channel]
            transfers.join_round(s.senders, source, row)
            if not source["busy"]:
                source["busy"] = 1
                call_source(s, port_row, channel, now_ps)
            return
        wake_ps = steering.next_epoch_ps(s, now_ps)
    if wake_ps < NEVER_PS:
        sender["is_due"] = 1
        timer = post_to_gpu(s, gpu_row, Inlet.PORTS, Kind.PACED, wake_ps, -sender["number"])
        timer["target_id"], timer["flow"] = target_id, flow


@only_with("connections")
def take_turn(s: State, source_row: int, now_ps: int) -> None:
    """The port is free: the next connection in its round sends a packet, a lost one first."""
    source = s.rounds[source_row]
    if source["serving"] != NONE:
        transfers.retire(s, source["serving"], now_ps)
        source["serving"] = NONE
    row = source["first"]
    if row == NONE:
        source["busy"] = 0
        return
    sender, packet = s.senders[row], s.new_train
    source["first"], sender["is_due"] = sender["next"], 0
    port_row, channel = divmod(source_row, s.run["channels_per_port"])
    port = s.ports[port_row]
    if sender["first_lost"] != NONE:
        lost = sender["first_lost"]
        copy_record(packet, s.queued[lost])
        sender["first_lost"] = s.queued[lost]["next"]
        give(s.free_queued, lost)
        packet["kind"], packet["time_ps"], packet["marks"] = (
            Kind.RESENT,
            now_ps,
            packet["marks"] & _KEPT_MARKS,
        )
        packet["channel"], packet["arrival_channel"] = channel, NONE
        if not packet["marks"] & Mark.REQUEST:
            packet["span_ps"] = max(0, packet["span_ps"] - now_ps)
    else:
        own = sender["first"]
        transfer = s.outgoing[own]
        sender["first"] = transfer["next"]
        transfers.next_train(s, port, transfer, channel, now_ps)
        transfer["left_bytes"] -= packet["packet_bytes"]
        packet["kind"], packet["number"] = Kind.PACKET, sender["packets"]
        sender["packets"] = (sender["packets"] + 1) & SEQUENCE_MASK
        if packet["marks"] & Mark.LAST:
            source["serving"] = own
        else:
            transfers.join_round(s.outgoing, sender, own)
    size_bytes = int(packet["packet_bytes"])
    if congestion.note_sent(s, sender, size_bytes, packet_wire_bytes(port, size_bytes), now_ps):
        packet["marks"] |= Signal.ACKNOWLEDGE
    packet["inlet"] = port_row
    offer(s, port_row, packet, now_ps)
    _schedule(s, row, now_ps)


@only_with("connections")
def hear(s: State, gpu_row: int, notice: Record) -> None:
    """A notice, or the connection's own timer."""
    row, now_ps = (
        _entry(s, gpu_row, notice["target_id"], notice["flow"])["sender"],
        notice["time_ps"],
    )
    sender = s.senders[row]
    if notice["kind"] == Kind.PACED:
        sender["is_due"] = 0
    elif notice["kind"] == Kind.SLOW_DOWN:
        congestion.cut_rate(s, sender, now_ps)
    elif notice["kind"] == Kind.ACK:
        is_marked = (notice["marks"] & Signal.CONGESTED) != 0
        congestion.note_acked(s, sender, notice["size_bytes"], is_marked, now_ps)
    else:
        congestion.note_lost(sender, int(notice["packet_bytes"]))
        lost = take(s, s.free_queued)
        copy_record(s.queued[lost], notice)
        s.queued[lost]["next"] = NONE
        if sender["first_lost"] == NONE:
            sender["first_lost"] = lost
        else:
            s.queued[sender["last_lost"]]["next"] = lost
        sender["last_lost"] = lost
    _schedule(s, row, now_ps)
