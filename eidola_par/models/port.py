"""An output port: first in, first out, within the credit of each virtual channel.

A packet that has credit knows at once when it will leave, so a hop costs two events: the arrival
and the credit's return. A train needs credit only for its first packet, and overdraws the rest.
"""

from eidola_par.engine.enqueue import post
from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.machine import copy_record, prefetch, seldom
from eidola_par.engine.pools import BURST, give, take
from eidola_par.engine.state import Record, State
from eidola_par.models import trains
from eidola_par.models.connected import gates
from eidola_par.models.meters import charge_link, charge_packet
from eidola_par.models.records import INLETS_PER_GPU, NONE, Inlet, Kind
from eidola_par.models.wire import (
    FRACTION_MASK,
    depart,
    duration_ps,
    packet_wire_bytes,
)
from eidola_par.results.layout import LinkCounter


@inlined
def post_to_gpu(s: State, gpu_row: int, inlet: int, kind: int, time_ps: int, order: int) -> Record:
    """A timer that a GPU sets for itself. `order` ranks it among the inlet's at that instant."""
    own_inlet = len(s.ports) + gpu_row * INLETS_PER_GPU + inlet
    event = post(s, s.gpus[gpu_row]["unit"], own_inlet, order, time_ps)
    event["kind"] = kind
    return event


@inlined
def call_source(s: State, port_row: int, channel: int, time_ps: int) -> None:
    """Gives a GPU's transfers their next turn. The event's order says which port and channel."""
    gpu_row = s.ports[port_row]["node"]
    order = (port_row - s.nodes[gpu_row]["first_port"]) * s.run["channels_per_port"] + channel
    post_to_gpu(s, gpu_row, Inlet.PORTS, Kind.PORT_FREE, time_ps, order)


@inlined
def offer(s: State, port_row: int, train: Record, now_ps: int) -> None:
    """Sends a train, or queues it until there is credit."""
    channel = s.channels[port_row * s.run["channels_per_port"] + train["channel"]]
    size_bytes = packet_wire_bytes(s.ports[port_row], train["packet_bytes"])
    if channel["first"] == NONE and channel["credit_bytes"] >= size_bytes:
        _transmit(s, port_row, train, now_ps)
        return
    row = take(s, s.free_queued)
    copy_record(s.queued[row], train)
    s.queued[row]["next"] = NONE
    if channel["first"] == NONE:
        channel["first"], channel["least_bytes"] = row, size_bytes
    else:
        s.queued[channel["last"]]["next"] = row
        channel["least_bytes"] = min(channel["least_bytes"], size_bytes)
    channel["last"] = row


@inlined
def _can_release(s: State, port_row: int, channel: Record) -> bool:
    """Seldom reads a train that must go on waiting, which would not be in the cache."""
    if channel["first"] == NONE or channel["credit_bytes"] < channel["least_bytes"]:
        return False
    packet_bytes = s.queued[channel["first"]]["packet_bytes"]
    return channel["credit_bytes"] >= packet_wire_bytes(s.ports[port_row], packet_bytes)


@inlined
def receive_credit(s: State, credit: Record) -> None:
    port_row = int(credit["inlet"])
    channel = s.channels[port_row * s.run["channels_per_port"] + credit["channel"]]
    channel["credit_bytes"] += credit["size_bytes"]
    released = 0
    while _can_release(s, port_row, channel):
        if released == BURST:
            seldom()
            _go_on_later(s, credit)
            break
        row = channel["first"]
        channel["first"] = s.queued[row]["next"]
        prefetch(s.queued, channel["first"])
        _transmit(s, port_row, s.queued[row], credit["time_ps"])
        give(s.free_queued, row)
        released += 1


@compiled
def _go_on_later(s: State, credit: Record) -> None:
    inlet = credit["inlet"]
    again = post(s, s.inlet_units[inlet], inlet, credit["sequence"], credit["time_ps"])
    again["kind"], again["channel"], again["size_bytes"] = Kind.CREDIT, credit["channel"], 0


@inlined
def _transmit(s: State, port_row: int, train: Record, now_ps: int) -> None:
    port = s.ports[port_row]
    start_ps, fraction = port["free_ps"], port["free_fraction"]
    if train["time_ps"] > start_ps:
        start_ps, fraction = train["time_ps"], 0
    if now_ps > start_ps:
        charge_link(s, port_row, LinkCounter.STALL_PS, start_ps, now_ps, now_ps - start_ps)
        start_ps, fraction = now_ps, 0
    if train["kind"] != Kind.TRAIN:
        gates.set_rate(s, port_row, start_ps)
    size_bytes = packet_wire_bytes(port, train["packet_bytes"])
    done_ps = first_done_ps = start_ps + duration_ps(port, size_bytes, fraction)
    if train["packets"] == 1 and port["last_packets"] == 1:
        port["free_ps"] = done_ps
        port["free_fraction"] = (fraction + size_bytes * port["byte_fraction"]) & FRACTION_MASK
        charge_packet(s, port_row, start_ps, done_ps, train["packet_bytes"])
    else:
        seldom()
        done_ps = trains.occupy(s, port_row, train, start_ps, fraction)
    if train["arrival_channel"] == NONE:
        call_source(s, port_row, train["channel"], port["free_ps"])
    if train["kind"] == Kind.TRAIN:
        depart(s, port_row, train, start_ps, first_done_ps, done_ps)
    else:
        gates.send(s, port_row, train, now_ps, start_ps, done_ps)
