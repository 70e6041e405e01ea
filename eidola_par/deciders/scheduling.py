"""Starts queued jobs, first come first served, as others free their GPUs."""

from functools import partial

import numpy as np

from eidola_par.config.document import Document
from eidola_par.engine.calendar import NEVER_PS
from eidola_par.engine.ranks import Ranks
from eidola_par.models.setup import Share, load_program, start_lanes
from eidola_par.plan import Plan
from eidola_par.workload.build import Assembly
from eidola_par.workload.jobs import place
from eidola_par.workload.program import Builder, Program


class Scheduling:
    """The plan's program has queued jobs on provisional GPUs, and is replaced as each starts."""

    def __init__(self, plan: Plan, share: Share, ranks: Ranks) -> None:
        self.plan, self.share, self.ranks, s = plan, share, ranks, share.state
        self.jobs, self.job_of_step = plan.program.jobs, plan.program.job_of_step
        self._assembly: Assembly | None = None
        self.gpus = [job.gpus for job in self.jobs if not job.is_queued]
        for name in ("start_ps", "freed_ps"):  # after a checkpoint only the first rank has them
            s.job_times[name] = ranks.combine(s.job_times[name], "MAX")
        s.run["admit_ps"] = ranks.combine(np.array([s.run["admit_ps"]]), "MAX")[0]
        while len(self.gpus) < len(self.jobs) and (
            start_ps := s.job_times["start_ps"][len(self.gpus)]
        ):
            self._admit(int(start_ps))

    @property
    def due_ps(self) -> int:
        return (
            int(self.share.state.run["admit_ps"]) if len(self.gpus) < len(self.jobs) else NEVER_PS
        )

    def decide(self, quiet_until_ps: int) -> tuple[int, bool]:
        s, now_ps, before = self.share.state, self.due_ps, len(self.gpus)
        short = self.ranks.combine(s.step_times["exits"]) < self.plan.program.step_exits
        runs = np.bincount(self.job_of_step, short, len(self.jobs))[:before] > 0
        freed_ps = s.job_times["freed_ps"][:before]
        freed_ps[~runs & (freed_ps == 0)] = now_ps
        while len(self.gpus) < len(self.jobs) and self._admit(now_ps):
            start_lanes(self.share, self.plan.program.roots_of(len(self.gpus) - 1), now_ps)
        if len(self.gpus) == len(self.jobs):
            return now_ps, False
        admits, every_ps = len(self.gpus) > before, self.plan.settings.scheduling.every_ps
        skips = not admits and quiet_until_ps < NEVER_PS
        look_ps = ((max(now_ps, quiet_until_ps) if skips else now_ps) // every_ps + 1) * every_ps
        submitted_ps = self.jobs[len(self.gpus)].submitted_ps
        s.run["admit_ps"] = submitted_ps if submitted_ps > now_ps else look_ps
        return now_ps if admits else NEVER_PS, submitted_ps > now_ps

    def _admit(self, now_ps: int) -> bool:
        s, number, plan = self.share.state, len(self.gpus), self.plan
        is_free = np.ones(plan.topology.gpus, bool)
        for taken, freed_ps in zip(self.gpus, s.job_times["freed_ps"], strict=False):
            is_free[taken] &= 0 < freed_ps <= now_ps
        job = self.jobs[number]
        gpus = place(plan.settings, plan.topology, is_free, len(job.gpus), number)
        if gpus is None or job.submitted_ps > now_ps:
            return False
        self.gpus.append(gpus)
        s.job_times["start_ps"][number] = now_ps
        plan.program = self.ranks.on_first(partial(self._with_job, number, now_ps))
        load_program(s, plan.program)
        return True

    def _with_job(self, number: int, now_ps: int) -> Program:
        with Document({}).locating():
            if not self._assembly:
                self._assembly = Assembly(Builder(self.plan.settings, self.plan.topology))
                for job in self.jobs[:number]:
                    self._assembly.add_job(job)
            self._assembly.add_job(self.jobs[number].placed(self.gpus[number], now_ps))
            return self._assembly.finish(waiting=self.jobs[number + 1 :])
