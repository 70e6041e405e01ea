"""Sizes and times on one link, and the step that puts a train on it."""

from eidola_par.engine.calendar import SEQUENCE_MASK
from eidola_par.engine.enqueue import post, post_copy
from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.machine import seldom
from eidola_par.engine.state import Record, State
from eidola_par.models.meters import charge_gpu, charge_link
from eidola_par.models.records import FRACTION_BITS, NONE, REPLICA, Kind, Mark
from eidola_par.results.layout import GpuCounter, LinkCounter
from eidola_par.topology import routes

FRACTION_MASK = (1 << FRACTION_BITS) - 1

_wire_bytes = compiled(routes.wire_bytes)
mix = inlined(routes.mix)


@inlined
def packet_wire_bytes(port: Record, payload_bytes: int) -> int:
    if payload_bytes != port["sized_payload_bytes"]:
        seldom()
        port["sized_payload_bytes"] = payload_bytes
        port["sized_wire_bytes"] = _wire_bytes(port, int(payload_bytes))
    return port["sized_wire_bytes"]


@inlined
def train_wire_bytes(port: Record, train: Record) -> int:
    full_bytes = packet_wire_bytes(port, train["packet_bytes"])
    if train["last_bytes"] == train["packet_bytes"]:
        return full_bytes * train["packets"]
    seldom()
    return full_bytes * (train["packets"] - 1) + _wire_bytes(port, int(train["last_bytes"]))


@inlined
def payload_bytes(train: Record) -> int:
    return (int(train["packets"]) - 1) * int(train["packet_bytes"]) + int(train["last_bytes"])


@inlined
def duration_ps(port: Record, size_bytes: int, fraction: int) -> int:
    """The whole picoseconds that bytes take, after a fraction of one that was left over."""
    rest = (fraction + size_bytes * port["byte_fraction"]) >> FRACTION_BITS
    return size_bytes * port["byte_ps"] + rest


@inlined
def next_sequence(sender: Record) -> int:
    sender["sequence"] = (sender["sequence"] + 1) & SEQUENCE_MASK
    return sender["sequence"]


@inlined
def own_sequence(port: Record) -> int:
    """For an event that a port sends itself. Its peer's numbers are not negative."""
    return next_sequence(port) - SEQUENCE_MASK - 1


@inlined
def retime(train: Record, first_ps: int, last_ps: int) -> None:
    """Moves a train's full packets by one amount and its last packet by another."""
    train["time_ps"] += first_ps
    if train["packets"] > 1:
        train["span_ps"] += last_ps - first_ps
        train["gap_ps"] = clip_gap(train["gap_ps"] + last_ps - first_ps)


@inlined
def clip_gap(gap_ps: int) -> int:
    return max(-SEQUENCE_MASK, min(gap_ps, SEQUENCE_MASK))


@inlined
def return_credit(s: State, train: Record, freed_ps: int) -> None:
    """Tells the node before that the train's room in the input buffer is free."""
    port = s.ports[train["inlet"]]
    arrival_ps = freed_ps + port["latency_ps"]
    credit = post(s, port["peer_unit"], port["peer_inlet"], next_sequence(port), arrival_ps)
    credit["kind"] = Kind.CREDIT
    credit["channel"] = train["arrival_channel"]
    credit["size_bytes"] = train_wire_bytes(port, train)


@inlined
def charge_sent(s: State, port: Record, train: Record, start_ps: int, done_ps: int) -> None:
    if train["marks"] & Mark.REPLY and train["flow"] < 0:  # staged, and counted by its writer
        return
    sent = GpuCounter.SERVED_BYTES if train["marks"] & Mark.REPLY else GpuCounter.WRITTEN_BYTES
    charge_gpu(s, port["node"], sent, start_ps, done_ps, payload_bytes(train))


@inlined
def depart(
    s: State, port_row: int, train: Record, start_ps: int, first_done_ps: int, done_ps: int
) -> None:
    """Sends a train whose times on this port are settled."""
    port = s.ports[port_row]
    size_bytes = train_wire_bytes(port, train)
    channel = s.channels[port_row * s.run["channels_per_port"] + train["channel"]]
    channel["credit_bytes"] -= size_bytes
    port["wire_bytes"] += size_bytes
    if train["packet_bytes"]:
        port["packets"] += train["packets"]
    if train["arrival_channel"] == NONE:
        charge_sent(s, port, train, start_ps, done_ps)
    else:
        if train["arrival_channel"] != REPLICA:
            return_credit(s, train, first_done_ps)
        if start_ps > train["time_ps"]:
            # The part of a train that no buffer could hold is really still upstream.
            held_bytes = min(size_bytes, s.ports[train["inlet"]]["input_bytes"])
            queued = int(float(held_bytes) * (start_ps - train["time_ps"]) / 1000)
            charge_link(s, port_row, LinkCounter.QUEUED_BYTE_NS, train["time_ps"], start_ps, queued)
    ready_ps, sequence = first_done_ps + port["delay_ps"], next_sequence(port)
    if port["peer_cuts"]:  # the next switch acts on a header, without waiting for the payload
        first_ps = duration_ps(port, train["packet_bytes"], 0)
        retime(train, -first_ps, -duration_ps(port, train["last_bytes"], 0))
        ready_ps -= first_ps
    post_copy(s, train, port["peer_unit"], port["peer_inlet"], sequence, ready_ps)
