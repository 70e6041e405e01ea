"""From the `workload` section to one program."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from eidola_par.config.settings import Settings
from eidola_par.config.steps import ComputeStep, TraceStep
from eidola_par.errors import SettingError
from eidola_par.topology.graph import Topology
from eidola_par.topology.paths import walk
from eidola_par.workload.collectives import collective_step
from eidola_par.workload.flows import flows_step
from eidola_par.workload.handwritten import program_step
from eidola_par.workload.isa import ARGUMENTS, Activity
from eidola_par.workload.profile import profile_step
from eidola_par.workload.program import Builder, Program, lanes, table
from eidola_par.workload.routine import GPU, NOW, Routine, load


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
    "flows": flows_step,
    "profile": profile_step,
    "program": program_step,
    "trace": _trace_step,
}


def build_program(settings: Settings, topology: Topology) -> Program:
    builder = Builder(settings, topology)
    streams: dict[str, list[np.ndarray]] = defaultdict(list)
    senders = set()
    for builder.step, step in enumerate(settings.workload):
        gpus = np.array(step.gpus) if step.gpus else np.arange(topology.gpus)
        expected = len(builder.traffic)
        try:
            if gpus.max() >= topology.gpus:
                cause = f"there is no GPU {gpus.max()}: the system has {topology.gpus}"
                raise SettingError(cause, "gpus")
            started = _STEP_BUILDERS[step.kind](builder, step, gpus)
            for traffic in builder.traffic[expected:]:
                senders.add((step.stream, step.gpus))
                for _ in walk(topology, settings.seed, traffic["source"], traffic["target"], 0):
                    pass
        except SettingError as error:
            raise error.under("workload", builder.step) from None
        streams[step.stream].append(np.c_[started, np.full(len(started), builder.step)])
    builder.overlaps |= len(senders) > 1
    roots = [_stream(builder, name, np.concatenate(rows)) for name, rows in streams.items()]
    return builder.finish(np.concatenate(roots))


def _stream(builder: Builder, name: str, rows: np.ndarray) -> np.ndarray:
    """A lane on each GPU that starts the lanes of one step after another."""
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    gpus, steps = rows[:, 0], rows[:, -1]
    is_last = np.r_[(gpus[1:] != gpus[:-1]) | (steps[1:] != steps[:-1]), True]
    width = rows.shape[1]
    first_row = builder.constants(np.c_[rows[:, 1:], is_last])
    starts = np.searchsorted(gpus, np.arange(builder.topology.gpus + 1))
    bounds = builder.constants(first_row + width * starts)

    code: Routine = builder.routine(name=name)
    since = code.let(NOW)
    with code.loop(load(GPU + bounds), load(GPU + (bounds + 1)), width) as row:
        code.fork(*(load(row + column) for column in range(1 + ARGUMENTS)))
        with code.when_less(0, load(row + (width - 1))):
            code.join()
            code.mark(since, Activity.STEP, load(row + (width - 2)))
            code.assign(since, NOW)
    return table(np.unique(gpus), code.number)
