"""What made each thing happen when it did, for the critical path.

A lane carries a *thread*: the transfer or signal that last released it, and what it has done
since. Each transfer or signal is logged with its lane's thread, so the log links them backwards.
Within a GPU, a lane that releases another just hands it its thread.
"""

from eidola_par.engine.calendar import SEQUENCE_MASK
from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.state import Record, State
from eidola_par.models.meters import Log, log_row
from eidola_par.results.layout import ID_BITS


@inlined
def cause_id(gpu_id: int, serial: int) -> int:
    return (int(gpu_id) << ID_BITS) | int(serial)


@inlined
def release(thread: Record, cause: int, now_ps: int) -> None:
    thread["cause"], thread["released_ps"] = cause, now_ps
    thread["compute_ps"] = thread["host_ps"] = 0


@compiled
def log(
    s: State, lane_row: int, effect: int, peer_id: int, size_bytes: int, tag: int, now_ps: int
) -> int:
    """Numbers an effect of a lane among those of its GPU."""
    gpu = s.gpus[s.lanes[lane_row]["gpu"]]
    serial = gpu["serial"]
    gpu["serial"] = (serial + 1) & SEQUENCE_MASK
    if s.run["logs_causes"]:
        thread, row = s.threads[lane_row], log_row(s, Log.CAUSES, s.causes)
        row["gpu"], row["cause"], row["issued_ps"] = gpu["id"], thread["cause"], now_ps
        row["released_ps"], row["host_ps"] = thread["released_ps"], thread["host_ps"]
        row["compute_ps"], row["peer_and_tag"] = thread["compute_ps"], cause_id(peer_id, tag)
        row["bytes_and_effect"] = size_bytes * 4 + effect
        row["copy_ps"] = row["step_ps"] = 0
    return serial


@inlined
def log_pacing(s: State, copy_ps: int, step_ps: int) -> None:
    """Of the transfer just logged."""
    if s.run["logs_causes"]:
        row = s.causes[s.log_counts[Log.CAUSES] - 1]
        row["copy_ps"], row["step_ps"] = copy_ps, step_ps


@inlined
def may_be_last(gpu: Record, cause: int, now_ps: int) -> None:
    if now_ps > gpu["end_ps"]:
        gpu["end_ps"], gpu["end_cause"] = now_ps, cause
