"""The windows of a plan, and runs that keep only their times."""

import dataclasses
from collections.abc import Callable
from typing import Any

from eidola_par.engine.calendar import NEVER_PS
from eidola_par.engine.ranks import Ranks
from eidola_par.engine.state import State
from eidola_par.engine.windows import Decider, Windows
from eidola_par.models.setup import Share, build_share
from eidola_par.plan import Plan, optical_switch

Advance = Callable[[State], Any]


def share_of(plan: Plan, rank: int) -> Share:
    return build_share(
        plan.settings, plan.topology, plan.program, plan.partition, plan.resolution, rank
    )


def windows_of(
    plan: Plan, share: Share, advance: Advance, ranks: Ranks, next_ps: int = 0
) -> Windows:
    deciders: list[Decider] = []
    if shape := optical_switch(plan.settings, plan.topology):
        from eidola_par.deciders.rewiring import Rewiring

        deciders.append(Rewiring(shape, plan.topology, share, ranks))
    if any(job.is_queued for job in plan.program.jobs):
        from eidola_par.deciders.scheduling import Scheduling

        deciders.append(Scheduling(plan, share, ranks))
    return Windows(
        share.state, advance, ranks, plan.partition.neighbours[ranks.rank], plan.partition.lookahead_ps,
        plan.settings.simulation.time_limit_ps, next_ps, deciders,
    )  # fmt: skip


def play_unrecorded(share: Share, windows: Windows, must_stop: Callable[[], bool] = bool) -> None:
    def attend() -> bool:
        share.grow_pools()
        share.state.log_counts.fill(0)
        return must_stop()

    windows.run(attend)


class Alone:
    """One job on the same GPUs and from the same start, with no others."""

    def __init__(self, plan: Plan, job: int, ranks: Ranks) -> None:
        jobs = [own.placed(own.gpus, own.start_ps) for own in plan.program.jobs]
        program = dataclasses.replace(plan.program, jobs=jobs, roots=plan.program.roots_of(job))
        self.plan, self.job, self.ranks = dataclasses.replace(plan, program=program), job, ranks
        self.share, self.next_ps = share_of(self.plan, ranks.rank), 0

    def play(self, advance: Advance, must_stop: Callable[[], bool]) -> int | None:
        """When the job ends: NEVER_PS if it does not, and None if this had to stop first."""
        windows = windows_of(self.plan, self.share, advance, self.ranks, self.next_ps)
        play_unrecorded(self.share, windows, must_stop)
        self.next_ps, program, times = (
            windows.next_ps,
            self.plan.program,
            self.share.state.step_times,
        )
        if not windows.is_over:
            return None
        steps = program.jobs[self.job].steps
        ends = (self.ranks.combine(times["exits"]) == program.step_exits)[steps].all()
        return (
            int(self.ranks.combine(times["last_exit_ps"], "MAX")[steps].max()) if ends else NEVER_PS
        )
