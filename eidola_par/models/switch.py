"""Routing, for switches and for GPUs that send or forward."""

from eidola_par.engine.jit import inlined
from eidola_par.engine.state import Record, State
from eidola_par.models import trains
from eidola_par.models.port import offer
from eidola_par.models.wire import duration_ps, retime
from eidola_par.topology import routes

mix = inlined(routes.mix)
_choice_of = inlined(routes.choice_of)


@inlined
def route(s: State, node: Record, target_id: int, flow: int) -> int:
    """The port by which a flow leaves a node."""
    address = s.slots[target_id] if node["by_slot"] else target_id
    low, high = node["first_rule"], node["last_rule"]
    while low < high:
        middle = (low + high + 1) >> 1
        if s.rules[middle]["first"] <= address:
            low = middle
        else:
            high = middle - 1
    return int(s.choices[_choice_of(s.rules[low], address, mix(int(flow), node["salt"]))])


@inlined
def forward(s: State, node: Record, train: Record) -> None:
    now_ps, inlet = train["time_ps"], s.ports[train["inlet"]]
    port_row = route(s, node, train["target_id"], train["flow"])
    port = s.ports[port_row]
    if inlet["rises"] & port["rises"]:  # it fell to here, and rises again
        train["channel"] += port["virtual_channels"]
    if node["cuts"]:  # a faster port must not run out of bits in the middle of a packet
        first_bytes, last_bytes = int(train["packet_bytes"]), int(train["last_bytes"])
        first_ps = duration_ps(inlet, first_bytes, 0) - duration_ps(port, first_bytes, 0)
        last_ps = duration_ps(inlet, last_bytes, 0) - duration_ps(port, last_bytes, 0)
        retime(train, max(first_ps, 0), max(last_ps, 0))
    if trains.can_slip(s, port_row, train, now_ps):
        trains.slip(s, port_row, train)
    else:
        offer(s, port_row, train, now_ps)
