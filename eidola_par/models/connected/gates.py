"""What a port of a connected fabric does besides sending: it fails, pauses and marks."""

from eidola_par.engine.calendar import NEVER_PS
from eidola_par.engine.enqueue import post, post_copy
from eidola_par.engine.jit import compiled, inlined, only_with
from eidola_par.engine.state import Record, State
from eidola_par.models.connected.records import HOLD_BYTES, Signal
from eidola_par.models.meters import charge_gpu_control, charge_link_control
from eidola_par.models.records import NONE, REPLICA, Kind, Mark
from eidola_par.models.wire import (
    charge_sent,
    depart,
    duration_ps,
    mix,
    next_sequence,
    own_sequence,
    packet_wire_bytes,
    return_credit,
)
from eidola_par.results.layout import GpuControl, LinkControl
from eidola_par.topology.protocols import Congestion, Flow


@compiled
def _state_at(s: State, gate: Record, time_ps: int) -> int:
    low, high = gate["first_state"], gate["end_state"] - 1
    while low < high:
        middle = (low + high + 1) >> 1
        if s.port_states[middle]["from_ps"] <= time_ps:
            low = middle
        else:
            high = middle - 1
    return low


@only_with("connections")
def set_rate(s: State, port_row: int, time_ps: int) -> None:
    gate, port = s.gates[port_row], s.ports[port_row]
    if gate["end_state"] > gate["first_state"] and not gate["is_circuit"]:
        state = s.port_states[_state_at(s, gate, time_ps)]
        port["byte_ps"], port["byte_fraction"] = state["byte_ps"], state["byte_fraction"]


@inlined
def down_until_ps(s: State, gate: Record, start_ps: int, end_ps: int) -> int:
    """When a link returns, if it is down at any time between these; otherwise 0."""
    if gate["end_state"] > gate["first_state"]:
        for row in range(_state_at(s, gate, start_ps), gate["end_state"]):
            if s.port_states[row]["from_ps"] > end_ps:
                break
            if s.port_states[row]["is_down"]:
                return (
                    s.port_states[row + 1]["from_ps"] if row + 1 < gate["end_state"] else NEVER_PS
                )
    return 0


@inlined
def enter(s: State, packet: Record) -> None:
    """A packet takes room in its input buffer, and may pause the link that brought it."""
    gate = s.gates[packet["inlet"]]
    if gate["pause_bytes"]:
        buffer = s.pauses[packet["inlet"] * s.run["channels_per_port"] + packet["channel"]]
        buffer["held_bytes"] += packet_wire_bytes(s.ports[packet["inlet"]], packet["packet_bytes"])
        if buffer["held_bytes"] > gate["pause_bytes"] and not buffer["is_pausing"]:
            buffer["is_pausing"] = 1
            _send_pause(s, packet, -HOLD_BYTES, packet["time_ps"])


@inlined
def leave(s: State, packet: Record, now_ps: int, freed_ps: int) -> None:
    """A packet gives back its room in the input buffer."""
    gate, inlet = s.gates[packet["inlet"]], s.ports[packet["inlet"]]
    if gate["pause_bytes"]:
        buffer = s.pauses[packet["inlet"] * s.run["channels_per_port"] + packet["arrival_channel"]]
        buffer["held_bytes"] -= packet_wire_bytes(inlet, packet["packet_bytes"])
        if buffer["held_bytes"] < gate["resume_bytes"] and buffer["is_pausing"]:
            buffer["is_pausing"] = 0
            _send_pause(s, packet, HOLD_BYTES, now_ps)
    elif inlet["input_bytes"] and s.protocols[gate["protocol"]]["flow"] == Flow.CREDIT:
        return_credit(s, packet, freed_ps)


@compiled
def _send_pause(s: State, packet: Record, credit_bytes: int, now_ps: int) -> None:
    port = s.ports[packet["inlet"]]
    arrival_ps = now_ps + port["latency_ps"]
    frame = post(s, port["peer_unit"], port["peer_inlet"], next_sequence(port), arrival_ps)
    frame["kind"], frame["size_bytes"] = Kind.PAUSE, credit_bytes
    frame["channel"] = packet["arrival_channel"]


@only_with("connections")
def time_pause(s: State, frame: Record) -> None:
    port_row, now_ps = int(frame["inlet"]), frame["time_ps"]
    output = s.pauses[port_row * s.run["channels_per_port"] + frame["channel"]]
    if frame["size_bytes"] > 0:
        since_ps = output["paused_ps"]
        charge_link_control(s, port_row, LinkControl.PAUSE_PS, since_ps, now_ps, now_ps - since_ps)
    output["paused_ps"] = now_ps


@only_with("connections")
def send(s: State, port_row: int, packet: Record, now_ps: int, start_ps: int, done_ps: int) -> None:
    """Puts a packet on the wire, once its times on the port are settled."""
    gate, port = s.gates[port_row], s.ports[port_row]
    gate["waiting"] -= 1
    if gate["is_clocked"]:
        channel = packet["channel"]
        s.channels[port_row * s.run["channels_per_port"] + channel]["credit_bytes"] -= HOLD_BYTES
        free = post(s, s.inlet_units[port_row], port_row, own_sequence(port), port["free_ps"])
        free["kind"], free["channel"], free["size_bytes"] = Kind.CREDIT, channel, HOLD_BYTES
    if packet["kind"] == Kind.RESENT:
        charge_gpu_control(
            s, port["node"], GpuControl.RESENT_BYTES, start_ps, done_ps, packet["packet_bytes"]
        )
    elif packet["arrival_channel"] == NONE:
        charge_sent(s, port, packet, start_ps, done_ps)
    else:
        leave(s, packet, now_ps, done_ps)
        _mark(s, port_row, packet, start_ps)
    if packet["arrival_channel"] == NONE:
        packet["time_ps"] = start_ps  # it has waited in no buffer
    packet["kind"], packet["arrival_channel"] = Kind.PACKET, REPLICA
    if down_until_ps(s, gate, start_ps, done_ps + port["latency_ps"]):
        lose(s, port_row, packet, start_ps)
    else:
        depart(s, port_row, packet, start_ps, done_ps, done_ps)


@inlined
def _mark(s: State, port_row: int, packet: Record, start_ps: int) -> None:
    """The queue that a packet met is the bytes that the port could send while it waited."""
    protocol, port = s.protocols[s.gates[port_row]["protocol"]], s.ports[port_row]
    if protocol["congestion"] == Congestion.NONE or packet["marks"] & Signal.CONGESTED:
        return
    waited_ps, least_bytes = start_ps - packet["time_ps"], protocol["ecn_least_bytes"]
    if waited_ps <= duration_ps(port, least_bytes, 0):
        return
    over_bytes = waited_ps * rate_of(port) - least_bytes
    range_bytes = protocol["ecn_most_bytes"] - least_bytes
    draw = mix(mix(int(packet["flow"]), int(packet["number"])), s.nodes[port["node"]]["salt"])
    if (
        over_bytes >= range_bytes
        or draw * range_bytes < protocol["ecn_chance"] * over_bytes * 2.0**31
    ):
        packet["marks"] |= Signal.CONGESTED
        charge_link_control(s, port_row, LinkControl.MARKED_PACKETS, start_ps, start_ps, 1)


@inlined
def rate_of(port: Record) -> float:
    """In bytes a picosecond."""
    return 1 / (port["byte_ps"] + port["byte_fraction"] / 2.0**32)


@inlined
def count_loss(s: State, port_row: int, packet: Record, now_ps: int) -> None:
    """Also turns the packet's pace into a time, which holds however late it is sent again."""
    charge_link_control(s, port_row, LinkControl.LOST_PACKETS, now_ps, now_ps, 1)
    if not packet["marks"] & Mark.REQUEST:
        packet["span_ps"] += now_ps


@compiled
def lose(s: State, port_row: int, packet: Record, now_ps: int) -> None:
    """A notice that starts from here after the timeout stands for the sender's timer."""
    count_loss(s, port_row, packet, now_ps)
    resend_ps = s.protocols[s.gates[port_row]["protocol"]]["resend_ps"]
    wait(s, port_row, packet, now_ps + resend_ps)["kind"] = Kind.LOST


@compiled
def wait(s: State, port_row: int, event: Record, until_ps: int) -> Record:
    sequence = own_sequence(s.ports[port_row])
    return post_copy(s, event, s.inlet_units[port_row], port_row, sequence, until_ps)
