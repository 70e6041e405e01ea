"""What a node does with a numbered packet or a notice that reaches it."""

from eidola_par.engine.jit import compiled, inlined, only_with
from eidola_par.engine.state import Record, State
from eidola_par.models import switch
from eidola_par.models.connected import gates, notices, receivers, senders, steering
from eidola_par.models.port import offer
from eidola_par.models.records import NONE, Kind
from eidola_par.models.wire import duration_ps
from eidola_par.topology.protocols import Flow


@only_with("connections")
def handle(s: State, event: Record) -> None:
    kind, node_row = event["kind"], s.ports[event["inlet"]]["node"]
    node_id = s.nodes[node_row]["id"]
    if kind == Kind.PACKET:
        event["arrival_channel"] = event["channel"]
        gates.enter(s, event)
        if node_id == event["target_id"]:
            receivers.receive(s, node_row, event)
        else:
            _forward(s, node_row, event)
    elif kind == Kind.CATCH_UP:
        receivers.go_on(s, node_row, event)
    elif kind != Kind.TRIMMED and node_id == event["origin_id"]:
        senders.hear(s, node_row, event)
    else:
        if kind == Kind.TRIMMED and node_id == event["target_id"]:
            event["kind"] = Kind.LOST
        notices.pass_on(s, node_row, event)


@inlined
def _forward(s: State, node_row: int, packet: Record) -> None:
    now_ps, inlet_row = packet["time_ps"], int(packet["inlet"])
    port_row = steering.steer(s, node_row, packet)
    if port_row == NONE:
        _drop(s, inlet_row, packet)
        return
    port, gate = s.ports[port_row], s.gates[port_row]
    protocol = s.protocols[gate["protocol"]]
    if gate["protocol"] != s.gates[inlet_row]["protocol"]:
        packet["channel"] = packet["flow"] % port["virtual_channels"]
    else:
        switch.climb(s.ports[inlet_row], port, packet)
    if packet["channel"] >= gate["channels"]:  # routes changed under it, and its path grew too long
        _drop(s, inlet_row, packet)
    elif protocol["flow"] == Flow.TRIM and port["free_ps"] - now_ps > duration_ps(
        port, protocol["queue_bytes"], 0
    ):
        gates.count_loss(s, port_row, packet, now_ps)
        packet["kind"] = Kind.TRIMMED
        notices.pass_on(s, node_row, packet)
    else:
        switch.wait_for_bits(s.nodes[node_row], s.ports[inlet_row], port, packet)
        gate["waiting"] += 1
        offer(s, port_row, packet, now_ps)


@compiled
def _drop(s: State, inlet_row: int, packet: Record) -> None:
    gates.leave(s, packet, packet["time_ps"], packet["time_ps"])
    gates.lose(s, inlet_row, packet, packet["time_ps"])
