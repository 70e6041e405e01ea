"""How fast a connection may send: DCQCN's rate, or a window in the manner of Ultra Ethernet.

Rates are in bytes a picosecond. Timers cost no events: they catch up when a packet is sent.
"""

from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.state import Record, State
from eidola_par.models.meters import charge_gpu_control
from eidola_par.results.layout import GpuControl
from eidola_par.topology.protocols import Congestion

ACK_BYTES = 16 << 10  # a receiver acknowledges this much at a time, unless it is asked
_RECOVERY_STEPS = 5  # back towards the rate before a cut; as many additive ones follow
_HYPER_RAISE = 10
_SLOWEST_SHARE = 1e-4  # of the line rate
_LEAST_ALPHA = 1e-4
_WINDOW_TRIPS = 1.5
_CUT_GAIN, _DEEPEST_CUT = 0.8, 0.5


@inlined
def start(protocol: Record, sender: Record, line_rate: float) -> None:
    sender["line_rate"] = sender["rate"] = sender["goal_rate"] = line_rate
    sender["alpha"], sender["least_trip_ps"] = 1.0, protocol["round_trip_ps"]
    sender["window_bytes"] = _largest_window_bytes(protocol, sender)


@inlined
def _largest_window_bytes(protocol: Record, sender: Record) -> float:
    if protocol["window_bytes"]:
        return float(protocol["window_bytes"])
    return _WINDOW_TRIPS * protocol["round_trip_ps"] * sender["line_rate"]


@inlined
def is_open(protocol: Record, sender: Record) -> bool:
    """Bytes too few for the receiver to acknowledge must not close the window."""
    flying_bytes = sender["sent_bytes"] - sender["acked_bytes"]
    return bool(
        protocol["congestion"] != Congestion.UEC
        or flying_bytes < sender["window_bytes"]
        or (flying_bytes < ACK_BYTES and not sender["asked"])
    )


@compiled
def note_sent(s: State, sender: Record, payload_bytes: int, wire_bytes: int, now_ps: int) -> bool:
    """Whether the packet should ask to be acknowledged."""
    protocol, since_ps = s.protocols[sender["protocol"]], sender["sent_ps"]
    if protocol["congestion"] == Congestion.NONE:
        return False
    if since_ps >= 0:
        allowed_bytes = int(sender["rate"] * (now_ps - since_ps))
        charge_gpu_control(
            s, sender["gpu"], GpuControl.ALLOWED_BYTES, since_ps, now_ps, allowed_bytes
        )
    sender["sent_ps"] = now_ps
    if protocol["congestion"] == Congestion.DCQCN:
        _raise_rate(protocol, sender, now_ps)
        if sender["rate"] < sender["line_rate"]:
            sender["ready_ps"] = now_ps + int(wire_bytes / sender["rate"])
        return False
    sender["sent_bytes"] += payload_bytes
    probes = not sender["probe_bytes"]
    if probes:
        sender["probe_bytes"], sender["probe_ps"] = sender["sent_bytes"], now_ps
        sender["probe_acked_bytes"] = sender["acked_bytes"]
    if probes or sender["window_bytes"] < 2 * ACK_BYTES:
        sender["asked"] = 1
        return True
    return False


@inlined
def _raise_rate(protocol: Record, sender: Record, now_ps: int) -> None:
    while (
        sender["rate"] < sender["line_rate"]
        and sender["raised_ps"] + protocol["raise_ps"] <= now_ps
    ):
        sender["raised_ps"] += protocol["raise_ps"]
        sender["raises"] += 1
        if sender["raises"] > _RECOVERY_STEPS:
            steps = _HYPER_RAISE if sender["raises"] > 2 * _RECOVERY_STEPS else 1
            sender["goal_rate"] += steps * protocol["raise_share"] * sender["line_rate"]
        sender["rate"] = min((sender["rate"] + sender["goal_rate"]) / 2, sender["line_rate"])


@compiled
def cut_rate(s: State, sender: Record, now_ps: int) -> None:
    protocol = s.protocols[sender["protocol"]]
    _raise_rate(protocol, sender, now_ps)
    if sender["alpha_ps"]:  # it stays 1 until the first notice
        for _ in range((now_ps - sender["alpha_ps"]) // protocol["alpha_ps"]):
            sender["alpha"] *= 1 - protocol["gain"]
            if sender["alpha"] < _LEAST_ALPHA:
                break
    sender["goal_rate"] = sender["rate"]
    sender["rate"] = max(
        sender["rate"] * (1 - sender["alpha"] / 2), _SLOWEST_SHARE * sender["line_rate"]
    )
    sender["alpha"] += protocol["gain"] * (1 - sender["alpha"])
    sender["alpha_ps"], sender["raised_ps"], sender["raises"] = now_ps, now_ps, 0
    charge_gpu_control(s, sender["gpu"], GpuControl.RATE_CUTS, now_ps, now_ps, 1)


@inlined
def note_lost(sender: Record, payload_bytes: int) -> None:
    sender["sent_bytes"] -= payload_bytes
    if sender["probe_bytes"]:
        sender["probe_bytes"] = max(1, sender["probe_bytes"] - payload_bytes)
    sender["window_bytes"] = max(1.0, sender["window_bytes"] - payload_bytes)
    sender["trims"], sender["asked"] = sender["trims"] + 1, 0


@compiled
def note_acked(s: State, sender: Record, total_bytes: int, is_marked: bool, now_ps: int) -> None:
    """Once a round trip: losses shrink the window to what arrived, and marks with delay cut it."""
    sender["acked_bytes"], sender["asked"] = max(sender["acked_bytes"], total_bytes), 0
    sender["marks"] += is_marked
    if not 0 < sender["probe_bytes"] <= sender["acked_bytes"]:
        return
    protocol, window_bytes = s.protocols[sender["protocol"]], sender["window_bytes"]
    trip_ps = max(1, now_ps - sender["probe_ps"])
    sender["least_trip_ps"] = min(sender["least_trip_ps"], trip_ps)
    late_ps = trip_ps - sender["least_trip_ps"] - protocol["target_ps"]
    largest_bytes = _largest_window_bytes(protocol, sender)
    if sender["trims"] or (sender["marks"] and late_ps > 0):
        arrived_bytes = sender["acked_bytes"] - sender["probe_acked_bytes"]
        cut_bytes = window_bytes * max(1 - _CUT_GAIN * max(late_ps, 0) / trip_ps, _DEEPEST_CUT)
        window_bytes = min(cut_bytes, arrived_bytes) if sender["trims"] else cut_bytes
        charge_gpu_control(s, sender["gpu"], GpuControl.RATE_CUTS, now_ps, now_ps, 1)
    elif not sender["marks"] and 2 * late_ps < -protocol["target_ps"]:
        window_bytes *= 1.25  # the path is empty
    # All connections gain alike, which makes their shares converge.
    sender["window_bytes"] = min(window_bytes + largest_bytes / 512, largest_bytes)
    sender["rate"] = min(sender["window_bytes"] / trip_ps, sender["line_rate"])
    sender["probe_bytes"] = sender["marks"] = sender["trims"] = 0
