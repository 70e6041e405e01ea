"""The `profile` step: a lane for each GPU's rows, and for each of its work-groups'."""

from collections import Counter

import numpy as np

from eidola_par.config.steps import ProfileStep
from eidola_par.errors import SettingError
from eidola_par.workload.isa import NO_LABEL, Op
from eidola_par.workload.profile_file import NO_WORKGROUP, RowOp, read_profile
from eidola_par.workload.program import Builder, lanes, table
from eidola_par.workload.routine import GPU, NOW, Operand, Routine, load

_PLAYED = ("time_ps", "op", "peer", "bytes", "flag", "tag", "label", "pace_ps")


def profile_step(builder: Builder, step: ProfileStep, gpus: np.ndarray) -> np.ndarray:
    clock_hz = step.clock_hz or builder.settings.system.gpu.clock_hz
    rows = read_profile(builder, step.path, len(gpus), clock_hz)
    rows["gpu"], rows["peer"] = gpus[rows["gpu"]], gpus[rows["peer"]]
    expect_rows(builder, rows)
    waited: Counter[tuple[int, ...]] = Counter()
    for index in np.flatnonzero(rows["op"] == RowOp.WAIT):
        waited[key := rows[["gpu", "workgroup", "flag"]][index].item()] += 1
        rows["bytes"][index] = waited[key]

    firsts, bounds = store_rows(builder, rows, (rows["gpu"] << 32) + rows["workgroup"])
    owners, workgroups = rows["gpu"][firsts], rows["workgroup"][firsts]
    grouped = workgroups != NO_WORKGROUP
    if step.occupancy and not grouped.any():
        raise SettingError("this has no effect: the profile has no work-groups", "occupancy")
    # A profile's times already show when each work-group got its slot; they wait for one only
    # if the user says how many there are.
    shares = np.zeros(len(firsts), np.int64)
    shares[grouped] = builder.shares(owners[grouped], step.occupancy or 1) * bool(step.occupancy)
    order = np.lexsort((rows["time_ps"][firsts], grouped, owners))
    parts = table(workgroups, shares, bounds[:-1], bounds[1:])[order]
    active, starts = np.unique(owners, return_index=True)
    spans = builder.constants(parts) + parts.shape[1] * np.r_[starts, len(parts)]

    code = builder.routine(2, "profile")
    player, start_ps = builder.shared(_player), code.let(NOW)
    with code.loop(code.arguments[0], code.arguments[1], parts.shape[1]) as part:
        workgroup, share, first, end = (load(part + column) for column in range(parts.shape[1]))
        code.dispatch(workgroup, share, player.number, first, end, start_ps)
    return lanes(active, code, spans[:-1], spans[1:])


def expect_rows(builder: Builder, rows: np.ndarray) -> None:
    writes, reads = rows[rows["op"] == RowOp.WRITE], rows[rows["op"] == RowOp.READ]
    builder.expect(writes["gpu"], writes["peer"], writes["bytes"], tag=writes["tag"])
    builder.expect(reads["peer"], reads["gpu"], reads["bytes"])


def store_rows(builder: Builder, rows: np.ndarray, lane: np.ndarray) -> tuple[np.ndarray, ...]:
    """The first row of each lane, and the bounds of each lane's constants."""
    firsts = np.flatnonzero(np.diff(lane, prepend=lane[:1] - 1))
    address = builder.constants(table(*(rows[name] for name in _PLAYED)))
    return firsts, address + len(_PLAYED) * np.r_[firsts, len(rows)]


def _player(builder: Builder) -> Routine:
    code = builder.routine(3)
    first, end, start_ps = code.arguments
    play_rows(code, first, end, start_ps, reacts=True)
    return code


def play_rows(code: Routine, first: Operand, end: Operand, start_ps: Operand, reacts: bool) -> None:
    """Issues rows at their times. Unless it `reacts`, a lane blocks on nothing."""
    with code.loop(first, end, len(_PLAYED)) as row:
        columns = (code.let(load(row + column)) for column in range(len(_PLAYED)))
        time_ps, op, peer, size, flag, tag, label, pace_ps = columns
        if reacts:
            with code.when_less(NO_LABEL, label):
                code.compute(start_ps + time_ps - NOW, label)
        code.hold_until(start_ps + time_ps)
        with code.when_equal(op, RowOp.WRITE):
            code.transfer(Op.WRITE, peer, size, flag, tag, pace_ps)
        with code.when_equal(op, RowOp.READ):
            code.read(peer, size, blocks=reacts)
            code.write(GPU, 0, flag)
        if reacts:
            with code.when_equal(op, RowOp.WAIT):
                code.wait(flag, size)
