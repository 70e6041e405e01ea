"""What a port does for a train of several packets, beyond what it does for one."""

from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.state import Record, State
from eidola_par.models.meters import charge_link
from eidola_par.models.records import NONE, Mark
from eidola_par.models.wire import (
    FRACTION_MASK,
    clip_gap,
    depart,
    duration_ps,
    packet_wire_bytes,
    payload_bytes,
    train_wire_bytes,
)
from eidola_par.results.layout import LinkCounter

SLIP_RATIO = 8  # a transfer this many times shorter than a train goes between its packets


@compiled
def occupy(s: State, port_row: int, train: Record, start_ps: int, fraction: int) -> int:
    """Takes the port for a train, and returns when its last packet has left.

    The port is taken only for the train's own bytes, so the gaps in a slow train serve others.
    """
    port, last = s.ports[port_row], s.last_trains[port_row]
    packets, size_bytes = int(train["packets"]), train_wire_bytes(port, train)
    full_bytes = packet_wire_bytes(port, train["packet_bytes"])
    packet_ps = duration_ps(port, full_bytes, 0)
    busy_ps = duration_ps(port, size_bytes, fraction)
    port["free_fraction"] = (fraction + size_bytes * port["byte_fraction"]) & FRACTION_MASK

    # A buffer too small for the round trip lets only a window of packets go in each.
    window = max(1, port["output_bytes"] // max(full_bytes, 1))
    pause_ps = _credit_loop_ps(port, train) - window * packet_ps if port["output_bytes"] else 0
    stall_ps = int(float(pause_ps) * packets / window) if pause_ps > 0 and packets > 1 else 0
    port["free_ps"] = start_ps + busy_ps + stall_ps

    done_ps = start_ps + busy_ps + max(0, stall_ps - max(pause_ps, 0))
    backlog_ps = 0
    if packets > 1:
        last_ps = busy_ps - duration_ps(port, (packets - 1) * full_bytes, fraction)
        tail_ps = train["time_ps"] + train["span_ps"]
        before_last_ps = max(done_ps - last_ps, tail_ps - train["gap_ps"] + packet_ps)
        done_ps = max(before_last_ps, tail_ps) + last_ps
        train["span_ps"] = done_ps - start_ps - duration_ps(port, full_bytes, fraction)
        train["gap_ps"] = clip_gap(done_ps - before_last_ps)
        pace_ps = packet_ps
        if start_ps > train["time_ps"] and port["last_packets"] > 1:
            pace_ps = max(pace_ps, (start_ps - last["start_ps"]) // port["last_packets"])
        backlog_ps = _backlog_ps(s, train, pace_ps, done_ps - last_ps - tail_ps)

    charge_last_train(s, port_row, start_ps)
    last["start_ps"], last["end_ps"] = start_ps, max(done_ps, port["free_ps"])
    last["payload_bytes"], last["busy_ps"] = payload_bytes(train), busy_ps
    last["stall_ps"], last["backlog_ps"] = stall_ps, backlog_ps
    port["last_packets"] = packets
    if packets == 1:
        charge_last_train(s, port_row, done_ps)
    return done_ps


@inlined
def _credit_loop_ps(port: Record, train: Record) -> int:
    """From the start of a packet until its credit is back, if the next port is as fast."""
    packet_ps = duration_ps(port, packet_wire_bytes(port, train["packet_bytes"]), 0)
    skipped_ps = duration_ps(port, train["packet_bytes"], 0) if port["peer_cuts"] else 0
    return 2 * packet_ps - skipped_ps + port["delay_ps"] + port["latency_ps"]


@inlined
def _backlog_ps(s: State, train: Record, pace_ps: int, lag_ps: int) -> int:
    """How long a newcomer would queue, were this train packets that leave at this pace.

    Packets would fill each competing input's buffer, less the credit that is on its way back.
    """
    if train["arrival_channel"] == NONE:
        return pace_ps // 2
    inlet = s.ports[train["inlet"]]
    window = inlet["input_bytes"] // max(packet_wire_bytes(inlet, train["packet_bytes"]), 1)
    inputs = max(1, lag_ps // max(pace_ps * train["packets"], 1))
    return max(0, min(lag_ps, inputs * window * pace_ps - _credit_loop_ps(inlet, train)))


@compiled
def charge_last_train(s: State, port_row: int, until_ps: int) -> None:
    """Spreads a train's bytes over the time in which no later train shared the port."""
    last = s.last_trains[port_row]
    start_ps, end_ps = last["start_ps"], min(last["end_ps"], until_ps)
    charge_link(s, port_row, LinkCounter.PAYLOAD_BYTES, start_ps, end_ps, last["payload_bytes"])
    charge_link(s, port_row, LinkCounter.BUSY_PS, start_ps, end_ps, last["busy_ps"])
    charge_link(s, port_row, LinkCounter.STALL_PS, start_ps, end_ps, last["stall_ps"])
    last["payload_bytes"] = last["busy_ps"] = last["stall_ps"] = 0


@inlined
def can_slip(s: State, port_row: int, train: Record, now_ps: int) -> bool:
    port = s.ports[port_row]
    if port["last_packets"] < SLIP_RATIO * int(train["packets"]) or not train["marks"] & Mark.WHOLE:
        return False
    channel = s.channels[port_row * s.run["channels_per_port"] + train["channel"]]
    return bool(
        port["free_ps"] > now_ps or channel["first"] != NONE or channel["credit_bytes"] <= 0
    )


@compiled
def slip(s: State, port_row: int, train: Record) -> None:
    """Sends a short transfer between the packets of a long train, and delays the port by it."""
    port, last = s.ports[port_row], s.last_trains[port_row]
    packet_ps = duration_ps(port, packet_wire_bytes(port, train["packet_bytes"]), 0)
    busy_ps = duration_ps(port, train_wire_bytes(port, train), 0)
    start_ps = max(train["time_ps"] + last["backlog_ps"], last["slip_free_ps"])
    done_ps = start_ps + busy_ps
    if train["packets"] > 1:  # its packets alternate with the train's
        done_ps = max(done_ps + busy_ps - packet_ps, start_ps + train["span_ps"] + packet_ps)
        train["span_ps"], train["gap_ps"] = done_ps - start_ps - packet_ps, clip_gap(packet_ps)
    last["slip_free_ps"] = start_ps + 2 * busy_ps
    port["free_ps"] += busy_ps
    last["end_ps"] = max(last["end_ps"], port["free_ps"])
    last["payload_bytes"] += payload_bytes(train)
    last["busy_ps"] += busy_ps
    depart(s, port_row, train, start_ps, start_ps + packet_ps, done_ps)
