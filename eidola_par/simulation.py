"""Runs a plan on the ranks of this job, with checkpoints, and writes its result."""

import dataclasses
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from eidola_par import checkpointing
from eidola_par.audit import Audit
from eidola_par.config.request import Request
from eidola_par.config.units import format_time
from eidola_par.engine import jit
from eidola_par.engine.launch import on_stop_signals
from eidola_par.engine.mapped import Mapped
from eidola_par.engine.ranks import Ranks
from eidola_par.engine.windows import Windows
from eidola_par.errors import InputError, RunError
from eidola_par.models import harvest, loop
from eidola_par.output import Ending, publish, write_result
from eidola_par.plan import Plan, make_plan
from eidola_par.playing import Alone, share_of, windows_of
from eidola_par.results import checkpoint
from eidola_par.results.destination import checked_target
from eidola_par.results.layout import STRANDED
from eidola_par.results.store import RowStore

_SHARE_OF_WALL_FOR_SAVING, _MOST_FOR_SAVING_S = 0.1, 300


class Observer(Protocol):
    """Hears how a run is going."""

    def say(self, message: str) -> None:
        """Something that the user should know now."""

    def progress(self, done: float, simulated_ps: int) -> None:
        """`done` is rank 0's share of its expected events, from 0 to 1."""


def simulate(request: Request, ranks: Ranks, observer: Observer, stop: threading.Event) -> Path:
    """Returns the result's path. An InputError is raised on every rank; other errors on one."""
    run = _Simulation(request, ranks, observer, stop)
    try:
        with on_stop_signals(stop.set, keyboard=False):  # Ctrl-C need not wait for the set-up
            run.set_up()
        with on_stop_signals(stop.set):  # all ranks then stop at the end of one window
            return run.write(run.play())
    except OSError as error:
        cause = error.strerror if error.errno else error
        raise RunError(
            f"{request.output}: cannot write the result or its checkpoint: {cause}"
        ) from error
    finally:
        run.leave_folder()


class _Simulation:
    def __init__(
        self, request: Request, ranks: Ranks, observer: Observer, stop: threading.Event
    ) -> None:
        self.request, self.ranks, self.observer, self.stop = request, ranks, observer, stop
        wall_s = math.inf if request.max_wall_s is None else request.max_wall_s
        self.deadline_s = time.monotonic() + wall_s
        self.deadline_s -= min(_SHARE_OF_WALL_FOR_SAVING * wall_s, _MOST_FOR_SAVING_S)
        self.seconds: Counter[str] = Counter()
        self.lock: Any = None
        self.alone: Alone | None = None
        self.is_played = self.is_over = False

    @contextmanager
    def _timing(self, phase: str) -> Iterator[None]:
        began_s = time.perf_counter()
        yield
        self.seconds.update({phase: time.perf_counter() - began_s})

    def set_up(self) -> None:
        ranks = self.ranks
        with self._timing("setup_s"):
            self.output, plan, self.manifest = ranks.on_first(self._prepare)
            self.folder = checkpoint.folder_of(self.output)
            self.plan: Plan = plan.read() if isinstance(plan, Mapped) else plan
            self._take_share()
        with self._timing("compile_s"):
            self.advance = jit.load(loop.advance, self.share.state, self.observer.say)
            ranks.meet()

    def _take_share(self) -> None:
        rank = self.ranks.rank
        self.share = share_of(self.plan, rank)
        self.store = RowStore(self.folder, f"rows-{self.manifest.generation}-{rank}")
        if self.manifest.generation:
            checkpointing.restore(self.folder, self.manifest, self.share, self.store, self.ranks)

    def _prepare(self) -> tuple[Path, Plan | Mapped, checkpoint.Manifest]:
        """On rank 0: claims the output, and reads all input once."""
        request, output = self.request, checked_target(self.request.output, ".h5")
        self.folder = checkpoint.folder_of(output)
        self.lock = checkpoint.lock(self.folder)
        plan = make_plan(request.config, request.overrides, self.ranks.size)
        if request.restart:
            checkpoint.forget(self.folder)
        manifest = checkpointing.open_manifest(self.folder, plan)
        checkpoint.tidy(self.folder)
        if manifest.generation and manifest.time_ps <= plan.settings.simulation.time_limit_ps:
            self.observer.say(f"Resuming from {format_time(manifest.time_ps)} of simulated time")
        return (
            output,
            Mapped.write(plan, self.folder / "plan") if self.ranks.size > 1 else plan,
            manifest,
        )

    def play(self) -> Windows:
        windows, due_s = self._windows(), time.monotonic() + self.request.checkpoint_every_s
        expected_events = max(1, 2 * self.plan.partition.load.sum())
        audit = Audit(self.plan.partition, self.ranks, expected_events)

        def must_stop() -> bool:
            return self.stop.is_set() or time.monotonic() > self.deadline_s

        def must_save() -> bool:
            return must_stop() or time.monotonic() > due_s

        def attend() -> bool:
            self.share.grow_pools()
            harvest.empty_logs(self.share, self.store)
            if self.ranks.rank == 0:
                calendar = self.share.state.calendar
                done = min(0.99, calendar["events"] / max(1, 2 * self.plan.partition.load[0]))
                self.observer.progress(done, max(0, int(calendar["start_ps"])))
            return must_save() or audit.is_due()

        while True:
            with self._timing("simulate_s"):
                windows.run(attend)
                self.is_played = windows.is_over and self._time_jobs_alone(must_save)
            if self.is_played:
                return windows
            gathers = not windows.is_over and audit.finds_loss(
                self.seconds["simulate_s"], windows.sync_s
            )
            if not self.ranks.any(gathers or must_save()):
                continue
            with self._timing("write_s"):
                self.manifest = checkpointing.save(
                    self.folder, self.manifest, self.share, self.store, self.ranks, windows.next_ps,
                    self.alone,
                )  # fmt: skip
            if self.ranks.any(must_stop()):
                return windows
            due_s = time.monotonic() + self.request.checkpoint_every_s
            if gathers:
                windows = self._gather()

    def _windows(self) -> Windows:
        return windows_of(self.plan, self.share, self.advance, self.ranks, self.manifest.time_ps)

    def _gather(self) -> Windows:
        """Goes on from the checkpoint with every node on rank 0."""
        if self.ranks.rank == 0:
            self.observer.say(
                "Too little happens at once to share between ranks; going on with one"
            )
        with self._timing("setup_s"):
            self.plan = dataclasses.replace(
                self.plan, partition=self.plan.partition.on_first_rank()
            )
            self._take_share()
        return self._windows()

    def _time_jobs_alone(self, must_stop: Callable[[], bool]) -> bool:
        """False if it had to stop."""
        times = self.share.state.job_times
        times["alone_end_ps"] = self.ranks.combine(times["alone_end_ps"], "MAX")
        for number, job in enumerate(self.plan.program.jobs):
            if job.name and not job.is_queued and not times["alone_end_ps"][number]:
                if not self.alone:
                    self.alone = Alone(self.plan, number, self.ranks)
                    checkpointing.restore_alone(self.folder, self.manifest, self.alone)
                if (end_ps := self.alone.play(self.advance, must_stop)) is None:
                    return False
                times["alone_end_ps"][number], self.alone = end_ps, None
        return True

    def write(self, windows: Windows) -> Path:
        began_s = time.perf_counter() - self.seconds.pop("write_s", 0)
        ending = self._finish(windows)
        draft = self.folder / "result.draft"
        write_result(draft, self.plan, ending, self.store, self.ranks, began_s)
        self.ranks.meet()

        def conclude() -> Path:
            path, self.is_over = publish(draft, self.output, ending.status), self.is_played
            self.leave_folder()
            return path

        return self.ranks.on_first(conclude)

    def _finish(self, windows: Windows) -> Ending:
        """Agrees on how and when the run ended, and moves all that is left into the store."""
        share, store, ranks, s = self.share, self.store, self.ranks, self.share.state
        tallies = harvest.tallies(share, ranks)
        run = tallies["run"][0]
        end_ps, holds = (
            int(run["end_ps"]),
            s.free_queued[0] < len(s.queued) or s.free_outgoing[0] < len(s.outgoing),
        )
        unfinished = holds or s.lanes["alive"].any()
        reached_ps, unfinished = ranks.combine(
            np.array([s.calendar["start_ps"], unfinished]), "MAX"
        ).tolist()
        if not self.is_played:
            status, end_ps = "interrupted", max(end_ps, reached_ps)
        elif run["overran"] or windows.has_events:
            status, end_ps = "time_limit", self.plan.settings.simulation.time_limit_ps
        else:
            status = "deadlock" if unfinished else "complete"
        store.add("blocked", harvest.blocked_lanes(share))

        stranded = np.zeros(0, STRANDED)
        if status == "deadlock":
            parts = ranks.gather(harvest.stranded(share))
            stranded = ranks.on_first(lambda: harvest.by_pair(np.concatenate(parts)))
        s.control["finishing"], s.run["end_ps"], s.run["reach_ps"] = 1, end_ps, end_ps + 1
        s.control["paused"] = 1
        while s.control["paused"]:
            s.control["paused"] = 0
            self.advance(s)
            harvest.empty_logs(share, store, even_if_short=True)
        s.run["reach_ps"] = ranks.combine(np.array([s.metering["horizon_ps"]]), "MAX")[0]
        self.advance(s)
        harvest.empty_bins(share, store)

        links = np.zeros((2, len(self.plan.topology.links)), np.int64)
        links[:, share.link_ids] = s.ports["packets"], s.ports["wire_bytes"]
        last_cause = s.gpus["end_cause"][s.gpus["end_ps"] == end_ps].max(initial=-1)
        return Ending(
            status, end_ps, harvest.interval_ps(share), windows.count, tallies,
            link_totals=dict(zip(("packets", "wire_bytes"), ranks.combine(links), strict=True)),
            stranded=stranded,
            last_cause=int(ranks.combine(np.array([last_cause]), "MAX")[0]),
            wall=dict(self.seconds) | {"sync_s": windows.sync_s},
        )  # fmt: skip

    def leave_folder(self) -> None:
        """On rank 0: keeps only a checkpoint that is still of use."""
        if self.lock is None:
            return
        try:
            manifest = checkpoint.read_manifest(self.folder)
            if self.is_over or not (manifest and manifest.generation):
                checkpoint.remove(self.folder)
            else:
                checkpoint.tidy(self.folder)
        except InputError:
            pass  # a manifest that we cannot read is not ours to delete
        self.lock.close()
        self.lock = None
