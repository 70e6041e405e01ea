"""Which port a numbered packet takes: by flow, in turn, by the queues, or by way of another group."""

from eidola_par.engine.calendar import NEVER_PS, SEQUENCE_MASK
from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.state import Record, State
from eidola_par.models.connected.records import Signal
from eidola_par.models.records import NONE
from eidola_par.models.switch import address_in, choice_of, layer_of, rule_for
from eidola_par.models.wire import duration_ps, mix
from eidola_par.topology.graph import NETWORK
from eidola_par.topology.protocols import Routing
from eidola_par.topology.routes import LAYER

_DETOUR_BIAS_PACKETS = 4  # UGAL takes no detour for a queue this short


@inlined
def fabric_to(s: State, node_row: int, target_id: int) -> int:
    own = s.views[node_row]["fabric"]
    return own if s.gpu_fabrics[target_id] == own else NETWORK


@inlined
def protocol_to(s: State, node_row: int, target_id: int) -> int:
    return int(fabric_to(s, node_row, target_id) == NETWORK)


@inlined
def _epochs_begun(s: State, now_ps: int) -> int:
    low, high = 0, len(s.epochs_ps)
    while low < high:
        middle = (low + high) >> 1
        if s.epochs_ps[middle] <= now_ps:
            low = middle + 1
        else:
            high = middle
    return low


@compiled
def next_epoch_ps(s: State, now_ps: int) -> int:
    """When routes next change."""
    epoch = _epochs_begun(s, now_ps)
    return s.epochs_ps[epoch] if epoch < len(s.epochs_ps) else NEVER_PS


@inlined
def _rerouted_layer(s: State, fabric: int, now_ps: int) -> int:
    if not len(s.epochs_ps):
        return 0
    fabrics = len(s.reroutes) // len(s.epochs_ps)
    return s.reroutes[(_epochs_begun(s, now_ps) - 1) * fabrics + fabric % fabrics]


@inlined
def _backlog_ps(s: State, port_row: int, now_ps: int) -> int:
    port = s.ports[port_row]
    packet_ps = duration_ps(port, port["payload_bytes"] + port["header_bytes"], 0)
    return max(0, port["free_ps"] - now_ps) + s.gates[port_row]["waiting"] * packet_ps


@inlined
def _rule_row(s: State, node: Record, address: int) -> int:
    """After failures a node may have no rule for an address."""
    if node["last_rule"] < node["first_rule"]:
        return NONE
    row = rule_for(s, node, address)
    return row if s.rules[row]["first"] <= address < s.rules[row]["end"] else NONE


@compiled
def choose(s: State, node_row: int, target_id: int, flow: int, number: int, now_ps: int) -> int:
    """The port for a packet on a shortest path, or NONE. A notice has no `number`, and one path."""
    node, view = s.nodes[node_row], s.views[node_row]
    fabric = fabric_to(s, node_row, target_id)
    routing = (
        s.protocols[int(fabric == NETWORK)]["routing"] if number != NONE else Routing.BY_FLOW.value
    )
    draw = layer_draw = mix(flow, node["salt"])
    if routing != Routing.BY_FLOW:
        # Steps of an irrational length spread a flow more evenly than chance would.
        draw, layer_draw = (draw + number * node["spray_step"]) & SEQUENCE_MASK, mix(draw, number)
    # A GPU sees its own ports, and does not let one idle while a packet waits for another.
    adapts = routing == Routing.ADAPTIVE or (routing == Routing.SPRAY and node_row < len(s.gpus))
    is_far, rerouted = fabric != view["fabric"], _rerouted_layer(s, fabric, now_ps)
    layers = view["far_layers"] if is_far else view["layers"]
    best, least_ps = NONE, NEVER_PS
    for turn in range(layers if adapts and not rerouted else 1):
        layer = rerouted if rerouted else layer_of(view, is_far, layer_draw + turn)
        address = address_in(s, layer, target_id)
        row = _rule_row(s, node, address)
        if row == NONE:
            return NONE
        rule = s.rules[row]
        chosen = choice_of(rule, address, draw)
        if not adapts or rule["width"] * layers == 1:
            return int(s.choices[chosen])
        first = choice_of(rule, address, 0)
        for index in range(rule["width"]):
            port_row = int(s.choices[first + (chosen - first + index) % rule["width"]])
            backlog_ps = _backlog_ps(s, port_row, now_ps)
            if backlog_ps < least_ps:
                best, least_ps = port_row, backlog_ps
    return best


@inlined
def steer(s: State, node_row: int, packet: Record) -> int:
    """The port for a packet that a node forwards."""
    target_id, flow, number = int(packet["target_id"]), int(packet["flow"]), int(packet["number"])
    port_row = choose(s, node_row, target_id, flow, number, packet["time_ps"])
    if s.views[node_row]["groups"] > 2:
        return _detour(s, node_row, packet, port_row)
    return port_row


@compiled
def _detour(s: State, node_row: int, packet: Record, direct_row: int) -> int:
    """A dragonfly's first switch decides; the packet then heads for a third group until it is there."""
    node, view, gate, now_ps = (
        s.nodes[node_row],
        s.views[node_row],
        s.gates[packet["inlet"]],
        packet["time_ps"],
    )
    routing, layer = s.protocols[gate["protocol"]]["routing"], view["layer"]
    was_detouring = packet["marks"] & Signal.DETOURING
    packet["marks"] &= ~Signal.DETOURING.value
    if (
        routing < Routing.VALIANT
        or not (was_detouring or gate["faces_gpu"])
        or _rerouted_layer(s, view["fabric"], now_ps)
    ):
        return direct_row
    start = address_in(s, layer, packet["origin_id"]) % LAYER // view["group_gpus"]
    end = address_in(s, layer, packet["target_id"]) % LAYER // view["group_gpus"]
    draw = mix(int(packet["flow"]), int(packet["number"]))
    via = draw % (view["groups"] - 2)
    via += via >= min(start, end)
    via += via >= max(start, end)
    if start == end or via == view["group"]:
        return direct_row
    address = layer * LAYER + via * view["group_gpus"]
    port_row = int(
        s.choices[choice_of(s.rules[rule_for(s, node, address)], address, mix(draw, node["salt"]))]
    )
    if routing == Routing.UGAL and not was_detouring:
        port = s.ports[port_row]
        bias_ps = duration_ps(port, _DETOUR_BIAS_PACKETS * port["payload_bytes"], 0)
        if _load_ps(s, direct_row, now_ps) <= 2 * _load_ps(s, port_row, now_ps) + bias_ps:
            return direct_row
    packet["marks"] |= Signal.DETOURING
    return port_row


@compiled
def _load_ps(s: State, port_row: int, now_ps: int) -> int:
    """The port's own queue, and the credit that the next switch holds beyond one round trip's."""
    port, gate = s.ports[port_row], s.gates[port_row]
    lent_bytes = 0
    if not gate["is_clocked"]:
        for channel in range(gate["channels"]):
            credit_bytes = s.channels[port_row * s.run["channels_per_port"] + channel][
                "credit_bytes"
            ]
            lent_bytes += max(0, port["output_bytes"] - credit_bytes)
    committed_ps = max(0, port["free_ps"] - now_ps) + port["delay_ps"] + port["latency_ps"]
    return _backlog_ps(s, port_row, now_ps) + max(
        0, duration_ps(port, lent_bytes, 0) - committed_ps
    )
