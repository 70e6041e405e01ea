"""What goes into the result file of a run."""

import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from eidola_par import critical_path
from eidola_par.engine.ranks import Ranks
from eidola_par.plan import Plan
from eidola_par.results import layout
from eidola_par.results.store import RowStore, open_segments
from eidola_par.results.writer import Writer, has_parallel_hdf5
from eidola_par.version import __version__
from eidola_par.workload.isa import Activity


@dataclass
class Ending:
    """What all ranks agreed on when the run ended."""

    status: str
    end_ps: int
    interval_ps: int
    events: int
    windows: int
    link_totals: dict[str, np.ndarray]
    call_times: dict[str, np.ndarray]
    step_times: dict[str, np.ndarray]
    has_all_transfers: bool
    matrix: np.ndarray
    last_cause: int
    wall: dict[str, float] = field(default_factory=dict)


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
        cycle_ps=plan.settings.system.gpu.cycle_ps, fidelity=plan.resolution.fidelity,
        activities=[activity.name.lower() for activity in Activity],
        gpus_a_row=plan.resolution.gpus_a_row, has_all_transfers=int(ending.has_all_transfers),
    )  # fmt: skip
    writer.whole("topology/nodes", _table(name=_texts(topology.names), **_columns(topology.nodes)))
    writer.whole("topology/links", topology.links)
    writer.whole("labels", _texts(program.labels))
    flag, label, is_users = program.flags.T
    writer.whole("flags", _table(flag=flag, label=label, is_users=is_users))
    writer.whole("collectives", _table(**_columns(program.calls), **ending.call_times))
    steps = plan.settings.workload
    writer.whole("steps", _table(
        kind=_texts([step.kind for step in steps]), stream=_texts([step.stream for step in steps]),
        recorded_ps=np.array([program.recorded_ps.get(index, -1) for index in range(len(steps))]),
        **ending.step_times,
    ))  # fmt: skip
    for name, dtype in (layout.LOGS | {"blocked": layout.BLOCKED}).items():
        writer.keyed(name, dtype, store.take(name), topology.gpus)
    for kind, count in (("link", len(topology.links)), ("gpu", topology.gpus)):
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
    source, target = ending.matrix.nonzero()
    width = plan.resolution.gpus_a_row
    matrix = _table(
        source=source * width, target=target * width, bytes=ending.matrix[source, target]
    )
    writer.whole("traffic", matrix)

    wall = ending.wall | {"write_s": time.perf_counter() - began_s}
    slowest = ranks.combine(np.array(list(wall.values())), "MAX").tolist()
    writer.attributes(
        "run", eidola_version=__version__, settings=plan.experiment.resolved, ranks=ranks.size,
        writer="mpio" if parallel else "serial", mpi=ranks.library, events=ending.events,
        windows=ending.windows, train_packets=int(plan.resolution.train_packets.max(initial=1)),
        notes=plan.notes, wall=dict(zip(wall, slowest, strict=True)),
    )  # fmt: skip
    writer.close()


def _critical_path(
    plan: Plan, ending: Ending, store: RowStore, ranks: Ranks, busy_ps: np.ndarray
) -> np.ndarray:
    if ending.status != "complete" or not plan.resolution.finds_critical_path or not ending.end_ps:
        return np.zeros(0, layout.PATH)
    if ranks.size > 1:
        store.spill("causes")
    segments = ranks.deal([store.segments["causes"]] + [[]] * (ranks.size - 1))

    def find() -> np.ndarray:
        parts = store.take("causes") + open_segments([s for own in segments[1:] for s in own])
        chain = critical_path.follow(parts, plan.topology.gpus, ending.last_cause)
        return critical_path.split(chain, ending.end_ps, plan.topology, plan.settings.seed, busy_ps)

    return ranks.on_first(find)


def _totals(parts: list[np.ndarray], count: int, table: str) -> np.ndarray:
    totals, roughly = np.zeros(count, np.int64), np.zeros(count)
    for ramps in parts:
        np.add.at(totals, ramps["id"], ramps["amount"])
        roughly += np.bincount(ramps["id"], np.abs(ramps["amount"]), count)
    if (np.abs(roughly - totals) > 2.0**60).any():
        raise RuntimeError(f"{table} passed 2^63; shorten the run")
    return totals
