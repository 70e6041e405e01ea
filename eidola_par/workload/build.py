"""From the `workload` section to one program."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from eidola_par.config.steps import ComputeStep, TraceStep
from eidola_par.errors import SettingError
from eidola_par.topology.paths import check_paths
from eidola_par.workload import variability
from eidola_par.workload.collectives.step import collective_step
from eidola_par.workload.data_parallel import data_parallel_step
from eidola_par.workload.flows import flows_step
from eidola_par.workload.handwritten import program_step
from eidola_par.workload.isa import ARGUMENTS, Activity
from eidola_par.workload.isolation import replay_the_rest
from eidola_par.workload.kernels import kernel_step
from eidola_par.workload.profile import profile_step
from eidola_par.workload.program import Builder, Program, lanes, table
from eidola_par.workload.routine import GPU, NOW, draw, load
from eidola_par.workload.traffic import traffic_step


def _compute_step(builder: Builder, step: ComputeStep, gpus: np.ndarray) -> np.ndarray:
    code = builder.routine()
    code.compute(step.time_ps, builder.label(step.label))
    return lanes(gpus, code)


def _trace_step(builder: Builder, step: TraceStep, gpus: np.ndarray) -> np.ndarray:
    from eidola_par.workload.trace.replay import trace_step

    return trace_step(builder, step, gpus)


# Each adds a step's code to the builder, and returns the lanes that the step starts.
_STEP_BUILDERS: dict[str, Callable[[Builder, Any, np.ndarray], np.ndarray]] = {
    "collective": collective_step,
    "compute": _compute_step,
    "data_parallel": data_parallel_step,
    "flows": flows_step,
    "kernel": kernel_step,
    "traffic": traffic_step,
    "profile": profile_step,
    "program": program_step,
    "trace": _trace_step,
}


def build_program(builder: Builder) -> Program:
    settings = builder.settings
    if (chosen := settings.simulation.detailed_gpus) is not None:
        builder.in_detail(builder.existing(chosen, "simulation", "detailed_gpus"))
    jitter, skew = variability.jitter(builder), variability.skew(builder)
    simulated = builder.existing(
        settings.isolate.gpus if settings.isolate else None, "isolate", "gpus"
    )
    streams: dict[str, list[np.ndarray]] = defaultdict(list)
    senders = set()
    for builder.step, step in enumerate(settings.workload):
        with _checked(builder, "workload", builder.step):
            expected = len(builder.traffic)
            started = _STEP_BUILDERS[step.kind](builder, step, builder.existing(step.gpus, "gpus"))
        if len(builder.traffic) > expected:
            senders.add((step.stream, step.gpus))
        started = started[np.isin(started[:, 0], simulated)] if settings.isolate else started
        streams[step.stream].append(np.c_[started, np.full(len(started), builder.step)])
    builder.overlaps |= len(senders) > 1
    roots = [_stream(builder, name, np.concatenate(rows), skew) for name, rows in streams.items()]
    if settings.isolate:
        with _checked(builder, "isolate"):
            roots.append(replay_the_rest(builder, settings.isolate))
    program = builder.finish(np.concatenate(roots), jitter, variability.slowdowns(builder))
    variability.refuse_without_compute(settings.variability, program)
    return program


@contextmanager
def _checked(builder: Builder, *key: str | int) -> Iterator[None]:
    """Places a fault under a key, and makes sure that the traffic added has paths."""
    expected = len(builder.traffic)
    try:
        yield
        builder.expect_collectives()
        for traffic in builder.traffic[expected:]:
            check_paths(builder.topology, traffic["source"], traffic["target"])
    except SettingError as error:
        raise error.under(*key) from None


def _stream(builder: Builder, name: str, rows: np.ndarray, skew: int | None) -> np.ndarray:
    """A lane on each GPU that starts the lanes of one step after another."""
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    gpus, width = rows[:, 0], rows.shape[1] - 1
    first_row = builder.constants(rows[:, 1:])
    firsts = np.flatnonzero(np.diff(gpus * (builder.step + 1) + rows[:, -1], prepend=-1))
    steps = builder.constants(first_row + width * np.r_[firsts, len(rows)])
    starts = np.searchsorted(gpus[firsts], np.arange(builder.topology.gpus + 1))
    bounds = builder.constants(steps + starts)

    code = builder.routine(name=name)
    with code.loop(load(GPU + bounds), load(GPU + (bounds + 1))) as entry:
        since, step = code.let(NOW), code.let(load(load(entry) + (width - 1)))
        if skew is not None:
            code.hold(draw(skew, step), Activity.HOST)
        with code.loop(load(entry), load(entry + 1), width) as row:
            code.fork(*(load(row + column) for column in range(1 + ARGUMENTS)))
        code.join()
        code.mark(since, Activity.STEP, step)
    return table(np.unique(gpus), code.number)
