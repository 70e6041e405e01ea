"""What the commands do, for Python. Each function imports only what it needs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eidola_par.engine.launch import usable_cores
from eidola_par.errors import InputError, suggest
from eidola_par.results.destination import make_folder, replacing

if TYPE_CHECKING:
    from pandas import DataFrame

    from eidola_par.config.document import Config
    from eidola_par.report.run import Run

StrPath = str | os.PathLike[str]

MOST_RANKS = 1 << 16
_EXAMPLES = Path(__file__).parent / "examples"


def examples() -> dict[str, str]:
    """The shipped examples, each with a line about it."""
    files = sorted(_EXAMPLES.glob("*.yaml"))
    return {file.stem: file.read_text().partition("\n")[0].lstrip("# ") for file in files}


def init(example: str, folder: StrPath = ".") -> list[Path]:
    """Copies an example and its data, the settings first. Overwrites nothing."""
    name = example.lower().removesuffix(".yaml")
    if name not in examples():
        raise InputError(f"unknown example {example!r}; {suggest(name, examples())}")
    sources = sorted(_EXAMPLES.glob(f"{name}.*"), key=lambda file: file.suffix != ".yaml")
    copies = {Path(folder, file.name): file.read_bytes() for file in sources}
    try:
        for target, content in copies.items():
            if target.exists() and target.read_bytes() != content:
                raise InputError("this file exists and differs from the example", target)
        for target, content in copies.items():
            target.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write here: {error.strerror}", error.filename) from error
    return list(copies)


def check(
    config: "Config", *, ranks: int = 1, overrides: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Validates an experiment, and estimates its size and how it splits over ranks."""
    from eidola_par.plan import make_plan

    return make_plan(config, overrides, _checked(ranks)).estimate()


def run(
    config: "Config", output: StrPath | None = None, *, ranks: int | None = None,
    overrides: Mapping[str, Any] | None = None, max_wall: str | None = None, progress: bool = False,
) -> "Run":  # fmt: skip
    """Simulates a YAML file, or a mapping of the same shape, and opens the result.

    `ranks` starts that many processes. Under mpiexec or srun, every rank calls this function.
    A deadlock or a limit is no exception: see the result's `status`.
    """
    from eidola_par.cluster.job import Job
    from eidola_par.config.units import parse_time_ps

    try:
        max_wall_s = None if max_wall is None else parse_time_ps(max_wall) / 1e12
    except ValueError as error:
        raise InputError(f"--max-wall: {error}") from None
    if output is None:
        output = ("result" if isinstance(config, Mapping) else Path(config).stem) + ".h5"
    job = Job(config, Path(output), dict(overrides or {}), max_wall_s, progress)
    return load(job.run(ranks if ranks is None else _checked(ranks)))


def sweep(
    config: "Config", grid: Mapping[str, Sequence[Any]], folder: StrPath, *,
    seeds: int | None = None, overrides: Mapping[str, Any] | None = None,
    workers: int | None = None, progress: bool = False,
) -> "DataFrame":  # fmt: skip
    """Runs every combination of some keys' values, and of seeds 1 to `seeds`; a row for each."""
    from eidola_par.cluster.sweep import Sweep

    planned = Sweep.plan(config, grid, seeds, Path(folder), overrides or {})
    planned.run(usable_cores() if workers is None else _checked(workers), progress)
    return planned.collect()


def percentiles(table: "DataFrame") -> "DataFrame":
    """From a sweep's table, the distribution of the end time over seeds."""
    from eidola_par.cluster import sweep

    return sweep.percentiles(table)


def write_report(
    result: "StrPath | Run", path: StrPath | None = None, *, against: "StrPath | Run | None" = None
) -> Path:
    """Writes a self-contained HTML report, by default beside the result; `against` is a second run."""
    from eidola_par.report.page import render_report

    runs: list[Any] = [_opened(run) for run in (result, against) if run is not None]
    path = Path(path or runs[0].path.with_suffix(".html"))
    with replacing(path, ".html") as draft:
        draft.write_text(render_report(runs), "utf-8")
    return path


def export(result: "StrPath | Run", format: str, path: StrPath) -> None:
    """Writes a `perfetto` trace, a folder of `csv` tables, or what each GPU sent as a `profile`."""
    run, path, format = _opened(result), Path(path), format.lower()
    if format == "perfetto":
        from eidola_par.report.perfetto import write_perfetto

        zipped = path.suffix.lower() == ".gz"
        with replacing(path, ".gz" if zipped else ".json") as draft:
            write_perfetto(run, draft, zipped)
    elif format == "profile":
        from eidola_par.report.profile import write_profile

        with replacing(path, ".csv") as draft:
            write_profile(run, draft)
    elif format == "csv":
        from eidola_par.report.tables import write_tables

        make_folder(path)
        write_tables(run, path)
    else:
        raise InputError(
            f"unknown format {format!r}; {suggest(format, ('perfetto', 'csv', 'profile'))}"
        )


def load(path: StrPath) -> "Run":
    """Opens a result file. Tables are read when they are asked for."""
    from eidola_par.report.run import Run

    return Run(path)


def summary(result: "StrPath | Run") -> dict[str, Any]:
    """What `eidola summary --json` prints."""
    from eidola_par.report.summary import summarise

    return summarise(_opened(result))


def diff(first: "StrPath | Run", second: "StrPath | Run") -> list[str]:
    """What differs between two results, a line for each; nothing if they are identical."""
    from eidola_par.report.diff import differences

    return differences(_opened(first), _opened(second))


def _opened(result: "StrPath | Run") -> "Run":
    return load(result) if isinstance(result, str | os.PathLike) else result


def _checked(ranks: int) -> int:
    if not 1 <= ranks <= MOST_RANKS:
        raise InputError(f"the number of processes must be from 1 to {MOST_RANKS:,}, not {ranks}")
    return ranks
