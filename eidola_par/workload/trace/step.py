"""The `trace` step, for either format."""

import numpy as np

from eidola_par.config.steps import TraceStep
from eidola_par.errors import InputError
from eidola_par.workload.collectives.step import ROOTED
from eidola_par.workload.program import Builder
from eidola_par.workload.trace.chakra import chakra_files, read_chakra
from eidola_par.workload.trace.graph_replay import replay_graphs
from eidola_par.workload.trace.kineto import read_traces
from eidola_par.workload.trace.matching import Match, match_collectives
from eidola_par.workload.trace.replay import replay_recordings, select_steps
from eidola_par.workload.trace.scaling import Scaling


def trace_step(builder: Builder, step: TraceStep, gpus: np.ndarray) -> np.ndarray:
    if files := chakra_files(step.path):
        step.refuse_if_given("on a Chakra trace, which has no steps", "steps")
        ranks = read_chakra(files, step.groups.path if step.groups else None)
        scaling = Scaling(builder, step, [recording for recording, _ in ranks], gpus)
        matches = match_collectives(scaling.recordings)
        if len(scaling.recordings) == 1 and matches:
            raise InputError(
                "this is one rank of a job with collectives; `scale: true` copies it", step.path
            )
        builder.notes += [note for _, graph in ranks[:1] for note in graph.notes]
        if more := sum(bool(graph.notes) for _, graph in ranks[1:]):
            first = next(graph.notes[0] for _, graph in ranks[1:] if graph.notes)
            builder.notes.append(f"{more} further ranks have such gaps. {first}")
        started = replay_graphs(
            builder, scaling, {own.rank: graph for own, graph in ranks}, matches
        )
    else:
        step.refuse_if_given("on a PyTorch profiler trace", "groups")
        scaling = Scaling(
            builder, step, [select_steps(own, step.steps) for own in read_traces(step.path)], gpus
        )
        matches = match_collectives(scaling.recordings)
        started = replay_recordings(builder, scaling, matches)
    builder.notes += _assumptions(matches)
    return started


def _assumptions(matches: list[Match]) -> list[str]:
    calls = [call for match in matches if (call := match.kernels[0].communication)]
    notes = {
        "The trace names no groups, so its collectives are taken to span all ranks.":
            any(not call.group_name and not call.ranks for call in calls),
        "The trace names no roots, so each group's first rank is taken as its root.":
            any(call.op in ROOTED for call in calls),
        "Where the trace has no splits, a rank's all-to-all bytes are divided evenly among its peers.":
            any(call.op == "alltoall" and not call.splits for call in calls),
        "The trace gives what each rank puts into an all-gather; sizes here are of the whole output.":
            any(call.op == "all_gather" and not call.gathered for call in calls),
    }  # fmt: skip
    return [note for note, holds in notes.items() if holds]
