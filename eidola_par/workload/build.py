"""From the `workload` section to one program."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from eidola_par.config.steps import ComputeStep, TraceStep
from eidola_par.errors import SettingError
from eidola_par.topology.paths import check_paths
from eidola_par.workload import variability
from eidola_par.workload.accelerator import gemm_step, vit_step
from eidola_par.workload.collectives.step import collective_step
from eidola_par.workload.data_parallel import data_parallel_step
from eidola_par.workload.flows import flows_step
from eidola_par.workload.handwritten import program_step
from eidola_par.workload.isa import ARGUMENTS, Activity
from eidola_par.workload.isolation import replay_the_rest
from eidola_par.workload.jobs import Job, plan_jobs
from eidola_par.workload.kernels import kernel_step
from eidola_par.workload.profile import profile_step
from eidola_par.workload.program import Builder, Program, lanes, table
from eidola_par.workload.routine import GPU, NOW, draw, load
from eidola_par.workload.traffic import traffic_step
from eidola_par.workload.transformer.inference import inference_step
from eidola_par.workload.transformer.training import training_step


def _compute_step(builder: Builder, step: ComputeStep, gpus: np.ndarray) -> np.ndarray:
    code = builder.routine()
    code.compute(step.time_ps, builder.label(step.label))
    return lanes(gpus, code)


def _trace_step(builder: Builder, step: TraceStep, gpus: np.ndarray) -> np.ndarray:
    from eidola_par.workload.trace.step import trace_step

    return trace_step(builder, step, gpus)


# Each adds a step's code to the builder, and returns the lanes that the step starts.
_STEP_BUILDERS: dict[str, Callable[[Builder, Any, np.ndarray], np.ndarray]] = {
    "collective": collective_step,
    "compute": _compute_step,
    "data_parallel": data_parallel_step,
    "flows": flows_step,
    "kernel": kernel_step,
    "gemm": gemm_step,
    "training": training_step,
    "inference": inference_step,
    "vit": vit_step,
    "traffic": traffic_step,
    "profile": profile_step,
    "program": program_step,
    "trace": _trace_step,
}


def build_program(builder: Builder) -> Program:
    settings, assembly = builder.settings, Assembly(builder)
    everything = Job("", list(range(len(settings.workload))), np.arange(builder.topology.gpus))
    for job in plan_jobs(settings, builder.topology) or [everything]:
        assembly.add_job(job)
    program = assembly.finish()
    variability.refuse_without_compute(settings.variability, program)
    return program


class Assembly:
    """A program, job by job. Adding one changes nothing that is there."""

    def __init__(self, builder: Builder) -> None:
        self.builder, settings = builder, builder.settings
        if (chosen := settings.simulation.detailed_gpus) is not None:
            builder.in_detail(builder.existing(chosen, "simulation", "detailed_gpus"))
        self.jitter, self.skew = variability.jitter(builder), variability.skew(builder)
        self.slowdowns = variability.slowdowns(builder)
        self.simulated = builder.existing(
            settings.isolate.gpus if settings.isolate else None, "isolate", "gpus"
        )
        self.jobs: list[Job] = []
        self.roots: list[np.ndarray] = []
        self.step_exits = np.zeros(len(settings.workload), np.int64)
        self._most_lanes = 0
        self._senders: set[Any] = set()

    def add_job(self, job: Job) -> None:
        builder, settings = self.builder, self.builder.settings
        builder.job, signals = job, len(builder.signals)
        streams: dict[str, list[np.ndarray]] = defaultdict(list)
        for builder.step in job.steps:
            step, expected = settings.workload[builder.step], len(builder.traffic)
            with _checked(builder, "workload", builder.step):
                started = _STEP_BUILDERS[step.kind](
                    builder, step, builder.existing(step.gpus, "gpus")
                )
                if job.is_queued and any(map(len, builder.signals[signals:])):
                    raise SettingError("a job that queues for GPUs cannot have triggers")
            if len(builder.traffic) > expected:
                self._senders.add((job.name, step.stream, step.gpus))
            started = (
                started[np.isin(started[:, 0], self.simulated)] if settings.isolate else started
            )
            streams[step.stream].append(np.c_[started, np.full(len(started), builder.step)])
            self.step_exits[builder.step] = len(np.unique(started[:, 0]))
            self._most_lanes = max(self._most_lanes, len(started))
        builder.overlaps |= len(self._senders) > 1
        roots = [
            _stream(builder, name, np.concatenate(rows), self.skew)
            for name, rows in streams.items()
        ]
        if settings.isolate:
            with _checked(builder, "isolate"):
                roots.append(replay_the_rest(builder, settings.isolate))
        if job.is_queued and builder.detailed[job.gpus].any():  # it may start anywhere
            builder.in_detail(np.arange(builder.topology.gpus))
        self.roots += [np.c_[own, np.full(len(own), len(self.jobs))] for own in roots]
        self.jobs.append(job)

    def finish(self, waiting: Sequence[Job] = ()) -> Program:
        return self.builder.finish(
            roots=np.concatenate(self.roots), jitter=self.jitter, slowdowns=self.slowdowns,
            jobs=[*self.jobs, *waiting], step_exits=self.step_exits.copy(),
            most_lanes=self._most_lanes,
        )  # fmt: skip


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
    starts = np.searchsorted(gpus[firsts], np.arange(builder.topology.eidolons + 1))
    bounds = builder.constants(steps + starts)

    code = builder.routine(name=f"{builder.job.name} {name}".lstrip())
    if builder.job.start_ps:
        code.hold_until(builder.job.start_ps)
    with code.loop(load(GPU + bounds), load(GPU + (bounds + 1))) as entry:
        since, step = code.let(NOW), code.let(load(load(entry) + (width - 1)))
        if skew is not None:
            code.hold(draw(skew, step), Activity.HOST)
        with code.loop(load(entry), load(entry + 1), width) as row:
            code.fork(*(load(row + column) for column in range(1 + ARGUMENTS)))
        code.join()
        code.mark(since, Activity.STEP, step)
    return table(np.unique(gpus), code.number)
