"""The `jobs` section: who gets which GPUs."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from eidola_par.config.settings import Settings
from eidola_par.errors import SettingError, suggest
from eidola_par.topology.graph import Topology
from eidola_par.topology.routes import mix


@dataclass
class Job:
    name: str
    steps: list[int]
    gpus: np.ndarray
    submitted_ps: int = 0
    start_ps: int = 0
    is_queued: bool = False  # its GPUs and start are then provisional

    def placed(self, gpus: np.ndarray, start_ps: int) -> "Job":
        return dataclasses.replace(self, gpus=gpus, start_ps=start_ps, is_queued=False)


def plan_jobs(settings: Settings, topology: Topology) -> list[Job]:
    """In order of submission. From the first that does not fit beside the others on, they queue."""
    steps_of = _steps_of(settings, topology.gpus)
    is_free, jobs, queues = np.ones(topology.gpus, bool), list[Job](), False
    for number, job in enumerate(sorted(settings.jobs, key=lambda job: job.start_ps)):
        while (gpus := place(settings, topology, is_free, job.gpus, number)) is None:
            is_free[:] = queues = True
        is_free[gpus] = False
        jobs.append(Job(job.name, steps_of[job.name], gpus, job.start_ps, job.start_ps, queues))
    if "every_ps" in settings.scheduling.model_fields_set and not queues:
        raise SettingError("this has no effect: all jobs fit at once", "scheduling", "every")
    return jobs


def _steps_of(settings: Settings, gpus: int) -> dict[str, list[int]]:
    steps_of: dict[str, list[int]] = {}
    for index, job in enumerate(settings.jobs):
        if job.name in steps_of:
            raise SettingError("another job has this name", "jobs", index, "name")
        if job.gpus > gpus:
            raise SettingError(f"the system has only {gpus} GPUs", "jobs", index, "gpus")
        steps_of[job.name] = []
    for index, step in enumerate(settings.workload):
        if step.job in steps_of:
            steps_of[step.job].append(index)
        elif step.job or settings.jobs:
            advice = suggest(step.job, steps_of) if steps_of else "there are none"
            raise SettingError(f"name one of the `jobs`; {advice}", "workload", index, "job")
    for index, steps in enumerate(steps_of.values()):
        if not steps:
            raise SettingError("this has no effect: no step names this job", "jobs", index)
    return steps_of


def place(
    settings: Settings, topology: Topology, is_free: np.ndarray, count: int, number: int
) -> np.ndarray | None:
    """The GPUs for a job, or None if it must wait."""
    free, policy = np.flatnonzero(is_free), settings.scheduling.placement
    if policy == "packed":
        free = _packed(topology.nodes["server"][: topology.gpus], is_free, count)
    if len(free) < count:
        return None
    if policy == "spread":
        return free[np.arange(count) * len(free) // count]
    if policy == "random":
        free = free[np.argsort(mix(mix(settings.seed, number), free), kind="stable")]
    return np.sort(free[:count])


def _packed(servers: np.ndarray, is_free: np.ndarray, count: int) -> np.ndarray:
    """Part of one server or whole ones; with no servers, an unbroken run."""
    blocks = servers if servers[0] >= 0 else np.cumsum(~is_free)
    room = np.bincount(blocks, is_free)
    if (room >= count).any():
        return np.flatnonzero(is_free & (blocks == (room >= count).argmax()))
    return np.flatnonzero((room == np.bincount(blocks))[blocks] & (servers >= 0))
