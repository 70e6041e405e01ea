"""What goes into the result file of a run."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eidola_par import critical_path
from eidola_par.engine.calendar import NEVER_PS
from eidola_par.engine.ranks import Ranks
from eidola_par.errors import InputError, RunError
from eidola_par.plan import Plan
from eidola_par.results import layout
from eidola_par.results.destination import move_into_place, unfinished_name
from eidola_par.results.file import ResultFile
from eidola_par.results.store import RowStore, open_segments
from eidola_par.results.writer import Writer, has_parallel_hdf5
from eidola_par.standing import standing
from eidola_par.version import __version__
from eidola_par.workload.isa import Activity


@dataclass
class Ending:
    """What all ranks agreed on when the run ended."""

    status: str
    end_ps: int
    interval_ps: int
    windows: int
    tallies: dict[str, np.ndarray]
    link_totals: dict[str, np.ndarray]
    stranded: np.ndarray
    last_cause: int
    wall: dict[str, float]


def publish(draft: Path, output: Path, status: str) -> Path:
    """A run that did not finish never replaces one that did."""
    aside = unfinished_name(output)
    is_needed = (
        output.exists() and output.stat().st_size and _status_of(output) in ("complete", None)
    )
    path = aside if status != "complete" and is_needed else output
    move_into_place(draft, path)
    if path == output and _status_of(aside) == "interrupted":
        aside.unlink()
    return path


def _status_of(path: Path) -> str | None:
    try:
        with ResultFile(path) as result:
            return result.status
    except InputError:
        return None


def _table(**columns: np.ndarray) -> np.ndarray:
    length = len(next(iter(columns.values())))
    rows = np.empty(length, [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        rows[name] = column
    return rows


def _columns(rows: np.ndarray) -> dict[str, np.ndarray]:
    return {name: rows[name] for name in rows.dtype.names or ()}


def _texts(texts: list[str]) -> np.ndarray:
    """Fixed-width UTF-8: parallel HDF5 cannot write strings of varying length."""
    return np.array([text.encode(errors="replace") for text in texts], "S")


def write_result(
    path: Path, plan: Plan, ending: Ending, store: RowStore, ranks: Ranks, began_s: float
) -> None:
    topology, program = plan.topology, plan.program
    parallel = ranks.size > 1 and plan.settings.output.writer != "serial" and has_parallel_hdf5()
    writer = Writer(path, ranks, parallel)
    writer.attributes(
        "/", format=layout.FORMAT, format_version=layout.VERSION, status=ending.status,
        end_ps=ending.end_ps, interval_ps=ending.interval_ps, gpus=topology.gpus,
        hosts=topology.eidolons - topology.gpus,
        cycle_ps=plan.settings.system.gpu.cycle_ps, fidelity=plan.resolution.fidelity,
        activities=[activity.name.lower() for activity in Activity],
        gpus_a_row=plan.resolution.gpus_a_row,
        has_all_transfers=int(not ending.tallies["run"]["unlogged"][0]),
    )  # fmt: skip
    writer.whole("topology/nodes", _table(name=_texts(topology.names), **_columns(topology.nodes)))
    writer.whole("topology/links", topology.links)
    writer.whole("topology/link_states", topology.link_states)
    writer.whole("stranded", ending.stranded)
    accounts = program.accounts.copy()
    accounts["total"] += ending.tallies["accounts"]["total"][: len(accounts)]
    writer.whole("accounts", accounts)
    _write_jobs(writer, plan, ending)
    writer.whole("labels", _texts(program.labels))
    flag, label, is_users = program.flags.T
    writer.whole("flags", _table(flag=flag, label=label, is_users=is_users))
    writer.whole(
        "collectives",
        _table(
            **_columns(program.calls),
            **_columns(ending.tallies["call_times"][: len(program.calls)]),
        ),
    )
    steps = plan.settings.workload
    writer.whole("steps", _table(
        kind=_texts([step.kind for step in steps]), stream=_texts([step.stream for step in steps]),
        recorded_ps=np.array([program.recorded_ps.get(index, -1) for index in range(len(steps))]),
        **_columns(ending.tallies["step_times"]),
    ))  # fmt: skip
    for name, dtype in (layout.LOGS | {"blocked": layout.BLOCKED}).items():
        writer.keyed(name, dtype, store.take(name), topology.eidolons)
    for kind, count in (("link", len(topology.links)), ("gpu", topology.eidolons)):
        totals = dict(ending.link_totals) if kind == "link" else {}
        for name in layout.COUNTERS[kind]:
            parts = store.take(table := f"counters/{kind}/{name}")
            writer.keyed(table, layout.RAMP, parts, count)
            totals[name] = ranks.combine(_totals(parts, count, table))
        writer.whole(f"totals/{kind}", _table(**totals))
        if kind == "link":
            writer.whole(
                "critical_path", _critical_path(plan, ending, store, ranks, totals["busy_ps"])
            )
    traffic = ending.tallies["matrix"].reshape(plan.resolution.matrix_rows, -1)
    source, target = traffic.nonzero()
    width = plan.resolution.gpus_a_row
    matrix = _table(source=source * width, target=target * width, bytes=traffic[source, target])
    writer.whole("traffic", matrix)

    wall = ending.wall | {"write_s": time.perf_counter() - began_s}
    slowest = ranks.combine(np.array(list(wall.values())), "MAX").tolist()
    writer.attributes(
        "run", eidola_version=__version__, settings=plan.experiment.resolved, ranks=ranks.size,
        writer="mpio" if parallel else "serial", mpi=ranks.library,
        events=int(ending.tallies["calendar"]["events"][0]),
        windows=ending.windows, train_packets=int(plan.resolution.train_packets.max(initial=1)),
        notes=list(dict.fromkeys(plan.notes)), calibration=standing(plan),
        wall=dict(zip(wall, slowest, strict=True)),
    )  # fmt: skip
    writer.close()


def _write_jobs(writer: Writer, plan: Plan, ending: Ending) -> None:
    """A time that never came is -1."""
    program, steps = plan.program, ending.tallies["step_times"]
    jobs, is_done = [job for job in program.jobs if job.name], steps["exits"] == program.step_exits
    times = np.array([
        (job.submitted_ps, -1 if job.is_queued else job.start_ps,
         steps["last_exit_ps"][job.steps].max() if not job.is_queued and is_done[job.steps].all() else -1,
         alone_ps if 0 < alone_ps < NEVER_PS else -1)
        for job, alone_ps in zip(jobs, ending.tallies["job_times"]["alone_end_ps"], strict=False)
    ], layout.JOB)  # fmt: skip
    writer.whole("jobs", _table(name=_texts([job.name for job in jobs]), **_columns(times)))
    placed = [(n, gpu) for n, job in enumerate(jobs) if not job.is_queued for gpu in job.gpus]
    writer.whole("job_gpus", np.array(placed, layout.JOB_GPU))


def _critical_path(
    plan: Plan, ending: Ending, store: RowStore, ranks: Ranks, busy_ps: np.ndarray
) -> np.ndarray:
    if ending.status != "complete" or not plan.resolution.finds_critical_path or not ending.end_ps:
        return np.zeros(0, layout.PATH)
    if ranks.size > 1:
        store.spill("causes")
    segments = ranks.gather(store.segments["causes"])

    def find() -> np.ndarray:
        parts = store.take("causes") + open_segments([s for own in segments[1:] for s in own])
        chain = critical_path.follow(parts, plan.topology.eidolons, ending.last_cause)
        return critical_path.split(chain, ending.end_ps, plan.topology, plan.settings.seed, busy_ps)

    return ranks.on_first(find)


def _totals(parts: list[np.ndarray], count: int, table: str) -> np.ndarray:
    totals, roughly = np.zeros(count, np.int64), np.zeros(count)
    for ramps in parts:
        np.add.at(totals, ramps["id"], ramps["amount"])
        roughly += np.bincount(ramps["id"], np.abs(ramps["amount"]), count)
    if (np.abs(roughly - totals) > 2.0**60).any():
        raise RunError(f"{table} passed 2^63; shorten the run")
    return totals
