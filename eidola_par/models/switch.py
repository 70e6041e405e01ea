"""Routing, for switches and for GPUs that send or forward."""

from eidola_par.engine.jit import inlined
from eidola_par.engine.machine import seldom
from eidola_par.engine.state import Record, State
from eidola_par.models import trains
from eidola_par.models.port import offer
from eidola_par.models.records import KNOWN_ROUTES
from eidola_par.models.wire import duration_ps, mix, retime
from eidola_par.topology import routes

choice_of = inlined(routes.choice_of)
layer_of = inlined(routes.layer_of)


@inlined
def address_in(s: State, layer: int, gpu_id: int) -> int:
    return layer * routes.LAYER + s.slots[layer * len(s.gpu_fabrics) + gpu_id]


@inlined
def rule_for(s: State, node: Record, address: int) -> int:
    low, count = node["first_rule"], node["last_rule"] + 1 - node["first_rule"]
    while count > 1:  # as many turns for any address, which the processor can foresee
        half = count >> 1
        low, count = low + half * (s.rules[low + half]["first"] <= address), count - half
    return low


@inlined
def route(s: State, node_row: int, target_id: int, flow: int) -> int:
    """The port by which a flow leaves a node."""
    node = s.nodes[node_row]
    address, draw = int(target_id), mix(int(flow), node["salt"])
    if s.run["is_layered"]:
        view = s.views[node_row]
        address = address_in(
            s, layer_of(view, s.gpu_fabrics[address] != view["fabric"], draw), address
        )
    return int(s.choices[choice_of(s.rules[rule_for(s, node, address)], address, draw)])


@inlined
def _port_for(s: State, node_row: int, train: Record) -> int:
    """The route that the flow's last train took from this inlet, if that is still known."""
    known = s.known_routes[(train["flow"] ^ train["inlet"]) & (KNOWN_ROUTES - 1)]
    inlet, flow, target_id = train["inlet"], train["flow"], train["target_id"]
    if known["flow"] != flow or known["inlet"] != inlet or known["target_id"] != target_id:
        known["inlet"], known["flow"], known["target_id"] = inlet, flow, target_id
        known["port"] = route(s, node_row, target_id, flow)
    return int(known["port"])


@inlined
def climb(inlet: Record, port: Record, train: Record) -> None:
    if inlet["rises"] & port["rises"]:  # it fell to here, and rises again
        train["channel"] += port["virtual_channels"]


@inlined
def wait_for_bits(node: Record, inlet: Record, port: Record, train: Record) -> None:
    """With cut-through, a faster port must not run out of bits in the middle of a packet."""
    if node["cuts"]:
        first_bytes, last_bytes = int(train["packet_bytes"]), int(train["last_bytes"])
        first_ps = duration_ps(inlet, first_bytes, 0) - duration_ps(port, first_bytes, 0)
        last_ps = duration_ps(inlet, last_bytes, 0) - duration_ps(port, last_bytes, 0)
        retime(train, max(first_ps, 0), max(last_ps, 0))


@inlined
def forward(s: State, node_row: int, train: Record) -> None:
    now_ps, inlet = train["time_ps"], s.ports[train["inlet"]]
    port_row = _port_for(s, node_row, train)
    if s.run["channels_per_port"] > 1:
        climb(inlet, s.ports[port_row], train)
    wait_for_bits(s.nodes[node_row], inlet, s.ports[port_row], train)
    if trains.can_slip(s, port_row, train, now_ps):
        seldom()
        trains.slip(s, port_row, train)
    else:
        offer(s, port_row, train, now_ps)
