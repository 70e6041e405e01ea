"""Multicast and reduction in a switch, for GPUs that all hang on that switch."""

from eidola_par.engine.jit import compiled
from eidola_par.engine.machine import copy_record
from eidola_par.engine.state import Record, State
from eidola_par.models import flags, switch
from eidola_par.models.records import REPLICA, Mark
from eidola_par.models.wire import payload_bytes, return_credit
from eidola_par.workload.isa import MOST_IN_SWITCH


@compiled
def multicast(s: State, node_row: int, train: Record) -> None:
    """The train's `flow` points to a list of GPUs. The last copy returns the credit."""
    members, left = int(train["flow"]) + 1, s.constants[train["flow"]] - 1
    for index in range(members, members + left + 1):
        if s.constants[index] != train["origin_id"]:
            left -= 1
            copy_record(s.new_train, train)
            s.new_train["target_id"] = s.constants[index]
            if left:
                s.new_train["arrival_channel"] = REPLICA
            switch.forward(s, node_row, s.new_train)


@compiled
def reduce(s: State, node_row: int, train: Record) -> None:
    """Passes on a sum as its parts arrive. The train's `flow` is its round and its contributors."""
    round_number, contributors = divmod(int(train["flow"]), MOST_IN_SWITCH)
    is_last = (train["marks"] & Mark.LAST) != 0
    total = flags.find(
        s, node_row, (round_number << 49) + (int(train["target_id"]) << 32) + int(train["flag"])
    )
    total["count"] += payload_bytes(train)
    total["ended"] += is_last
    total["tail_ps"] = max(total["tail_ps"], train["time_ps"] + train["span_ps"])
    due_bytes = total["count"] // contributors
    packet_bytes = s.ports[train["inlet"]]["payload_bytes"]
    if total["ended"] == contributors:
        flags.forget(s, node_row, total["flag"])
        size_bytes = due_bytes - total["passed_bytes"]
        train["span_ps"] = total["tail_ps"] - train["time_ps"]
    else:  # whole packets, about a train at a time; and never the last
        size_bytes = (due_bytes - total["passed_bytes"] - 1) // packet_bytes * packet_bytes
        if size_bytes < max(1, payload_bytes(train) - packet_bytes) or is_last:
            return_credit(s, train, train["time_ps"])
            return
    total["passed_bytes"] += size_bytes
    return_credit(s, train, train["time_ps"])
    packets = max(1, -(-size_bytes // packet_bytes))
    train["packets"], train["packet_bytes"] = packets, min(size_bytes, packet_bytes)
    train["last_bytes"] = size_bytes - (packets - 1) * packet_bytes
    train["arrival_channel"], train["marks"] = REPLICA, train["marks"] & ~Mark.WHOLE.value
    switch.forward(s, node_row, train)
