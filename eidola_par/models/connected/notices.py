"""Acknowledgements, congestion notices and the headers of lost packets. They pass every queue.

A notice keeps the origin and target of its packet. It is never lost: at a dead link it waits.
"""

from eidola_par.engine.calendar import NEVER_PS
from eidola_par.engine.enqueue import post_copy
from eidola_par.engine.jit import compiled
from eidola_par.engine.machine import copy_record
from eidola_par.engine.pools import take
from eidola_par.engine.state import Record, State
from eidola_par.models.connected import gates, steering
from eidola_par.models.records import NONE, Kind
from eidola_par.models.wire import duration_ps, next_sequence


@compiled
def pass_on(s: State, node_row: int, notice: Record) -> None:
    now_ps = notice["time_ps"]
    goal_id = notice["target_id"] if notice["kind"] == Kind.TRIMMED else notice["origin_id"]
    port_row = steering.choose(s, node_row, int(goal_id), int(notice["flow"]), NONE, now_ps)
    until_ps = NEVER_PS
    if port_row != NONE:
        port = s.ports[port_row]
        header_ps = duration_ps(port, port["header_bytes"], 0)
        until_ps = gates.down_until_ps(
            s, s.gates[port_row], now_ps, now_ps + header_ps + port["latency_ps"]
        )
        if not until_ps:
            port["free_ps"] = max(port["free_ps"], now_ps) + header_ps
            port["wire_bytes"] += port["header_bytes"]
            arrival_ps = now_ps + header_ps + port["delay_ps"]
            post_copy(
                s, notice, port["peer_unit"], port["peer_inlet"], next_sequence(port), arrival_ps
            )
            return
    until_ps = min(until_ps, steering.next_epoch_ps(s, now_ps))
    if until_ps < NEVER_PS:
        gates.wait(s, notice["inlet"], notice, until_ps)
    elif notice["kind"] == Kind.TRIMMED or notice["kind"] == Kind.LOST:
        copy_record(s.queued[take(s, s.free_queued)], notice)  # for the account of what is stranded
