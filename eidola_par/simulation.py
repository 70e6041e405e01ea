"""Runs a plan on the ranks of this job, and writes its result."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from eidola_par.config.document import Config
from eidola_par.engine import jit
from eidola_par.engine.launch import on_stop_signals
from eidola_par.engine.ranks import Ranks
from eidola_par.engine.windows import Outcome, run_windows
from eidola_par.errors import RunError
from eidola_par.models import harvest, loop
from eidola_par.models.setup import Share, build_share
from eidola_par.output import Ending, write_result
from eidola_par.plan import Plan, make_plan
from eidola_par.results.destination import Destination
from eidola_par.results.layout import NO_CAUSE
from eidola_par.results.store import RowStore


class Observer(Protocol):
    """Hears how a run is going."""

    def say(self, message: str) -> None:
        """Something that the user should know now."""

    def progress(self, done: float, simulated_ps: int) -> None:
        """`done` is rank 0's share of its expected events, from 0 to 1."""


@dataclass
class _Stopwatch:
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        began_s = time.perf_counter()
        yield
        self.seconds[phase] = self.seconds.get(phase, 0) + time.perf_counter() - began_s


def simulate(
    config: Config, output: Path, overrides: Mapping[str, Any], max_wall_s: float | None,
    ranks: Ranks, observer: Observer, stop: threading.Event,
) -> Path:  # fmt: skip
    """Returns the result's path. An InputError is raised on every rank; other errors on one."""
    deadline_s = time.monotonic() + (float("inf") if max_wall_s is None else max_wall_s)
    watch = _Stopwatch()
    destination = ranks.on_first(lambda: Destination.reserve(output))
    try:
        with watch.timing("setup_s"):
            plan = ranks.on_first(lambda: make_plan(config, overrides, ranks.size))
            share = build_share(
                plan.settings, plan.topology, plan.program, plan.partition, plan.resolution,
                ranks.rank,
            )  # fmt: skip
        with watch.timing("compile_s"):
            advance = jit.load(loop.advance, share.state, observer.say)
            ranks.meet()
        store = RowStore(destination.scratch, ranks.rank)
        with on_stop_signals(stop.set):  # all ranks then stop at the end of one window
            with watch.timing("simulate_s"):
                outcome = _run(
                    plan, share, advance, store, ranks, observer,
                    lambda: stop.is_set() or time.monotonic() > deadline_s,
                )  # fmt: skip
            began_s = time.perf_counter()
            ending = _finish(plan, share, advance, store, ranks, outcome)
            ending.wall = watch.seconds | {"sync_s": outcome.sync_s}
            try:
                write_result(destination.draft, plan, ending, store, ranks, began_s)
                ranks.meet()
                return ranks.on_first(lambda: destination.publish(ending.status == "complete"))
            except (OSError, RuntimeError) as error:
                raise RunError(f"{output}: cannot write the result: {error}") from error
    finally:
        destination.clean_up()


def _run(
    plan: Plan, share: Share, advance: Callable[..., None], store: RowStore, ranks: Ranks,
    observer: Observer, must_stop: Callable[[], bool],
) -> Outcome:  # fmt: skip
    s, split = share.state, plan.partition
    expected_events = max(1, 2 * split.load[ranks.rank])

    def attend() -> bool:
        share.grow_pools()
        harvest.empty_logs(share, store)
        if ranks.rank == 0:
            done = min(0.99, s.calendar["events"] / expected_events)
            observer.progress(done, max(0, int(s.calendar["start_ps"])))
        return must_stop()

    limit_ps = plan.settings.simulation.time_limit_ps
    neighbours = split.neighbours[ranks.rank]
    return run_windows(s, advance, ranks, neighbours, split.lookahead_ps, limit_ps, attend)


def _finish(
    plan: Plan, share: Share, advance: Callable[..., None], store: RowStore, ranks: Ranks,
    outcome: Outcome,
) -> Ending:  # fmt: skip
    """Agrees on how and when the run ended, and moves all that is left into the store."""
    s = share.state
    unfinished = s.lanes["alive"].any() or s.free_queued[0] < len(s.queued)
    end_ps, reached_ps, overran, unfinished = ranks.combine(
        np.array([s.run["end_ps"], s.calendar["start_ps"], s.run["overran"], unfinished]), "MAX"
    ).tolist()
    if outcome.stopped:
        status, end_ps = "interrupted", max(end_ps, reached_ps)
    elif overran or outcome.events_left:
        status, end_ps = "time_limit", plan.settings.simulation.time_limit_ps
    else:
        status = "deadlock" if unfinished else "complete"
    store.add("blocked", harvest.blocked_lanes(share))

    s.control["finishing"], s.run["end_ps"], s.run["reach_ps"] = 1, end_ps, end_ps + 1
    while True:
        s.control["paused"] = 0
        advance(s)
        harvest.empty_logs(share, store, even_if_short=True)
        if not s.control["paused"]:
            break
    s.run["reach_ps"] = ranks.combine(np.array([s.metering["horizon_ps"]]), "MAX")[0]
    advance(s)
    harvest.empty_bins(share, store)

    links = np.zeros((2, len(plan.topology.links)), np.int64)
    links[:, share.link_ids] = s.ports["packets"], s.ports["wire_bytes"]
    last_causes = s.gpus["end_cause"][s.gpus["end_ps"] == end_ps]
    how = {"first_entry_ps": "MIN", "last_entry_ps": "MAX", "last_exit_ps": "MAX", "exits": "SUM"}
    return Ending(
        status, end_ps, harvest.interval_ps(share),
        events=int(ranks.combine(np.array([s.calendar["events"]]))[0]), windows=outcome.windows,
        link_totals=dict(zip(("packets", "wire_bytes"), ranks.combine(links), strict=True)),
        call_times={name: ranks.combine(s.call_times[name], op) for name, op in how.items()},
        step_times={name: ranks.combine(s.step_times[name], op) for name, op in how.items()},
        matrix=ranks.combine(s.matrix).reshape(plan.resolution.matrix_rows, -1),
        last_cause=int(ranks.combine(np.array([last_causes.max(initial=NO_CAUSE)]), "MAX")[0]),
        has_all_transfers=not ranks.combine(np.array([s.run["unlogged"]]))[0],
    )  # fmt: skip
