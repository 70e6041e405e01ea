"""A GPU's transfers take turns on its ports, a train at a time."""

from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.machine import quotient
from eidola_par.engine.pools import give, take
from eidola_par.engine.state import State
from eidola_par.models import trains, transfers
from eidola_par.models.connected import senders
from eidola_par.models.port import call_source, offer
from eidola_par.models.records import NONE, Mark
from eidola_par.models.switch import route
from eidola_par.models.wire import mix, payload_bytes


@compiled
def new_transfer(
    s: State, gpu_row: int, target_id: int, size_bytes: int, flag: int, tag: int, serial: int,
    marks: int,
) -> int:  # fmt: skip
    row = take(s, s.free_outgoing)
    transfer = s.outgoing[row]
    transfer["target_id"], transfer["left_bytes"], transfer["flag"] = target_id, size_bytes, flag
    transfer["due_ps"], transfer["packet_bytes"], transfer["address"] = 0, 0, NONE
    transfer["flow"] = mix(mix(s.gpus[gpu_row]["id"], target_id), tag)
    transfer["gpu"], transfer["serial"], transfer["marks"] = gpu_row, serial, marks
    return row


@compiled
def send(s: State, gpu_row: int, lane_row: int, row: int, now_ps: int) -> None:
    transfer = s.outgoing[row]
    port_row = route(s, gpu_row, transfer["target_id"], transfer["flow"])
    port = s.ports[port_row]
    transfer["lane"], transfer["train_bytes"] = (
        lane_row,
        port["train_packets"] * port["payload_bytes"],
    )
    if transfer["packet_bytes"]:
        transfer["train_bytes"] += -transfer["train_bytes"] % transfer["packet_bytes"]
    else:
        transfer["packet_bytes"] = port["payload_bytes"]
    if len(s.gates) and s.gates[port_row]["connects"]:
        _count_unsent(s, lane_row)
        senders.enqueue(s, gpu_row, row, port_row, now_ps)
        return
    fits = transfer["left_bytes"] <= transfer["train_bytes"]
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
    port_row = quotient(source_row, s.run["channels_per_port"])
    channel = source_row - port_row * s.run["channels_per_port"]
    if len(s.gates) and s.gates[port_row]["connects"]:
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
    train = transfers.next_train(s, s.ports[port_row], transfer, channel, now_ps)
    transfer["left_bytes"] -= payload_bytes(train)
    transfer["marks"] = train["marks"]
    if transfer["address"] != NONE:
        transfer["address"] += payload_bytes(train)
    train["inlet"] = port_row  # a snapshot finds a queued train's node by this
    offer(s, port_row, train, now_ps)
