"""A grid of runs. Each point is named by its input, so a finished one is never run again."""

import itertools
import json
import math
import multiprocessing
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eidola_par.cluster.job import Job
from eidola_par.config.document import Config, Document
from eidola_par.config.fingerprint import fingerprint
from eidola_par.config.presets import tidied
from eidola_par.config.request import Request
from eidola_par.config.settings import read_experiment
from eidola_par.errors import InputError, RunError
from eidola_par.report.summary import summarise
from eidola_par.results.destination import make_folder, replacing
from eidola_par.results.file import ResultFile

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_POINTS = 100_000
PERCENTILES = (50, 90, 99)
_FIGURES = ("status", "time_us", "fidelity", "payload_bytes_delivered", "packet_hops", "flag_reads")


@dataclass
class Point:
    values: dict[str, Any]
    settings: dict[str, Any] | None
    result: Path | None
    refusal: str = ""

    @property
    def row_file(self) -> Path:
        assert self.result
        return self.result.with_suffix(".json")

    def row(self) -> dict[str, Any]:
        if self.result and self.row_file.exists():
            return self.values | json.loads(self.row_file.read_text())
        return self.values | {
            "status": "failed" if self.refusal else "not run",
            "error": self.refusal,
        }

    @property
    def is_finished(self) -> bool:
        return self.row()["status"] in ("complete", "deadlock", "time_limit")

    def record(self, row: dict[str, Any]) -> None:
        draft = self.row_file.with_suffix(".draft")
        draft.write_text(json.dumps(row))
        draft.replace(self.row_file)

    def run(self) -> None:
        assert self.settings and self.result
        try:
            with ResultFile(Job(Request(self.settings, self.result)).run(1)) as result:
                figures = summarise(result)
                row = {name: figures[name] for name in _FIGURES} | {"result": result.path.name}
        except (InputError, RunError, MemoryError) as error:
            row = {"status": "failed", "error": str(error) or "out of memory"}
        self.record(row)


@dataclass
class Sweep:
    folder: Path
    keys: list[str]  # without the seed
    points: list[Point]
    shared_settings: dict[str, Any]

    @classmethod
    def plan(
        cls, config: Config, grid: Mapping[str, Sequence[Any]], seeds: int | None, folder: Path,
        overrides: Mapping[str, Any],
    ) -> "Sweep":  # fmt: skip
        grid = dict(grid)
        if seeds is not None:
            if "seed" in grid or seeds < 1:
                raise InputError("--seeds takes a count from 1 up, in place of a list of seeds")
            grid["seed"] = range(1, seeds + 1)
        if not grid or not 0 < math.prod(map(len, grid.values())) <= MOST_POINTS:
            raise InputError(f"a sweep needs KEY=V1,V2 or --seeds, and 1 to {MOST_POINTS:,} points")
        document, points = Document(config, overrides), []
        for values in itertools.product(*grid.values()):
            point = Point(dict(zip(grid, values, strict=True)), None, None)
            try:
                experiment = read_experiment(document.changed(point.values))
                point.settings, name = experiment.written, fingerprint(experiment.resolved)
                point.result = folder.absolute() / "points" / f"{name}.h5"
            except InputError as error:
                point.refusal = str(error)
            points.append(point)
        if all(point.refusal for point in points):
            raise InputError(points[0].refusal)
        return cls(folder, [key for key in grid if key != "seed"], points, tidied(document))

    def pending(self, part: int = 1, parts: int = 1) -> list[Point]:
        distinct = list({point.result: point for point in self.points if point.result}.values())
        return [point for point in distinct[part - 1 :: parts] if not point.is_finished]

    def run(self, pending: list[Point], workers: int, shows_progress: bool) -> None:
        make_folder(self.folder / "points")
        for done, _ in enumerate(_run_all(pending, workers), 1):
            if shows_progress and done * 10 // len(pending) > (done - 1) * 10 // len(pending):
                print(f"{done} of {len(pending)} points run", file=sys.stderr)

    def collect(self) -> "DataFrame":
        """Writes the table and the plot of the points so far, and returns the table."""
        import pandas
        from filelock import FileLock

        from eidola_par.report.figures.sweep import sweep_figure
        from eidola_par.report.spreadsheet import write_csv

        columns = [*self.points[0].values, *_FIGURES, "result", "error"]
        with FileLock(self.folder / "points" / "lock"):  # parts of an array may end together
            table = pandas.DataFrame([point.row() for point in self.points], columns=columns)
            tables = {"sweep": table} | (
                {"percentiles": percentiles(table)} if "seed" in table else {}
            )
            for name, rows in tables.items():
                with replacing(self.folder / f"{name}.csv", ".csv") as draft:
                    write_csv(rows, draft)
            with replacing(self.folder / "sweep.png", ".png") as draft:
                sweep_figure(table, self.keys).savefig(draft, format="png")
        return table


def percentiles(table: "DataFrame") -> "DataFrame":
    """The end time over seeds, for each setting of the other keys of a sweep's table."""
    import pandas

    keys = [key for key in table.columns[: table.columns.get_loc("status")] if key != "seed"]
    done = table[table["status"] == "complete"].astype(dict.fromkeys(keys, str))
    return pandas.DataFrame([
        dict(zip(keys, values, strict=True)) | {"seeds": len(runs), "mean_us": runs["time_us"].mean()}
        | {f"p{p}_us": runs["time_us"].quantile(p / 100) for p in PERCENTILES}
        | {"max_us": runs["time_us"].max()}
        for values, runs in (done.groupby(keys, sort=False) if keys else [((), done)])
    ])  # fmt: skip


def _run_all(points: list[Point], workers: int) -> Iterator[Point]:
    """Workers run many points each. If one dies, the points left run alone, to find the cause."""
    if not points:
        return
    import eidola_par.simulation  # noqa: F401  (forked workers inherit it)

    pool = ProcessPoolExecutor(min(workers, len(points)), multiprocessing.get_context("fork"))
    lost = []
    try:
        futures = {pool.submit(point.run): point for point in points}
        for future in as_completed(futures):
            if isinstance(future.exception(), BrokenProcessPool):
                lost.append(futures[future])
                continue
            future.result()
            if futures[future].row()["status"] == "interrupted":
                raise KeyboardInterrupt
            yield futures[future]
    finally:
        pool.shutdown(cancel_futures=True)
    if lost and len(points) == 1:
        points[0].record({"status": "failed", "error": "the process died; is it out of memory?"})
        yield points[0]
    else:
        for point in lost:
            yield from _run_all([point], 1)
