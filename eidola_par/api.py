"""What the commands do, for Python. Each function imports only what it needs."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eidola_par.config.request import CHECKPOINT_EVERY, Request, parse_wall_s
from eidola_par.engine.launch import usable_cores
from eidola_par.errors import InputError, suggest
from eidola_par.results.destination import checked_target, make_folder, replacing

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


def schema() -> dict[str, Any]:
    """A JSON Schema of the settings, for editors."""
    from eidola_par.config.schema import json_schema

    return json_schema()


def check(
    config: "Config", *, ranks: int = 1, overrides: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Validates an experiment, and estimates its size and how it splits over ranks."""
    from eidola_par.estimate import estimate
    from eidola_par.plan import make_plan

    return estimate(make_plan(config, overrides, _checked(ranks)))


def run(
    config: "Config", output: StrPath | None = None, *, ranks: int | None = None,
    overrides: Mapping[str, Any] | None = None, max_wall: str | None = None,
    checkpoint_every: str = CHECKPOINT_EVERY, restart: bool = False, progress: bool = False,
) -> "Run":  # fmt: skip
    """Simulates a YAML file, or a mapping of the same shape, and opens the result.

    `ranks` starts that many processes. Under mpiexec or srun, every rank calls this function.
    The run goes on from its checkpoint, if it has one. A deadlock or a limit is no exception:
    see the result's `status`.
    """
    from eidola_par.cluster.job import Job

    request = Request(
        config if isinstance(config, Mapping) else Path(config), _output_of(config, output),
        dict(overrides or {}), None if max_wall is None else parse_wall_s(max_wall, "--max-wall"),
        parse_wall_s(checkpoint_every, "--checkpoint-every"), restart,
    )  # fmt: skip
    return load(Job(request, progress).run(ranks if ranks is None else _checked(ranks)))


def resume(output: StrPath, **options: Any) -> "Run":
    """Goes on from a result's last checkpoint, with the settings that it had. Options as for `run`."""
    from eidola_par.results import checkpoint

    output = Path(os.path.realpath(output))
    for path in (output, output.with_stem(output.stem.removesuffix(".unfinished"))):
        if manifest := checkpoint.read_manifest(checkpoint.folder_of(path)):
            return run(manifest.settings, path, **options)
    if not output.exists() or (result := load(output)).status == "interrupted":
        raise InputError("there is no checkpoint to resume from", checkpoint.folder_of(output))
    return result


def submit(
    config: "Config", output: StrPath | None = None, *, slurm: Sequence[str] = (),
    setup: Sequence[str] = (), mpi: str | None = None, overrides: Mapping[str, Any] | None = None,
    checkpoint_every: str = CHECKPOINT_EVERY, dry_run: bool = False,
) -> str:  # fmt: skip
    """Submits a Slurm job and returns its id; or, for a dry run, returns its script."""
    from eidola_par.cluster.slurm import Batch, run_script
    from eidola_par.plan import make_plan

    parse_wall_s(checkpoint_every, "--checkpoint-every")
    output = checked_target(_output_of(config, output), ".h5")
    batch = Batch.beside(output, make_plan(config, overrides).experiment.written)
    run_script(batch, output, ["--checkpoint-every", checkpoint_every], slurm, setup, mpi)
    return batch.script if dry_run else batch.submit()


def sweep(
    config: "Config", grid: Mapping[str, Sequence[Any]], folder: StrPath, *,
    seeds: int | None = None, overrides: Mapping[str, Any] | None = None,
    workers: int | None = None, part: tuple[int, int] = (1, 1), progress: bool = False,
) -> "DataFrame":  # fmt: skip
    """Runs every combination of some keys' values, and of seeds 1 to `seeds`; a row for each.

    `part=(2, 5)` runs only the second of five shares of the points.
    """
    from eidola_par.cluster.sweep import Sweep

    if not 1 <= part[0] <= part[1]:
        raise InputError("a part is I/N, with I from 1 to N")
    planned = Sweep.plan(config, grid, seeds, Path(folder), overrides or {})
    workers = usable_cores() if workers is None else _checked(workers)
    planned.run(planned.pending(*part), workers, progress)
    return planned.collect()


def submit_sweep(
    config: "Config", grid: Mapping[str, Sequence[Any]], folder: StrPath, *, tasks: int,
    seeds: int | None = None, overrides: Mapping[str, Any] | None = None,
    slurm: Sequence[str] = (), setup: Sequence[str] = (), dry_run: bool = False,
) -> str:  # fmt: skip
    """As `submit`, for a sweep as an array of `tasks` jobs."""
    from eidola_par.cluster.slurm import Batch, array_script
    from eidola_par.cluster.sweep import Sweep

    planned = Sweep.plan(config, grid, seeds, Path(folder), overrides or {})
    batch = Batch.beside(planned.folder / "sweep", planned.shared_settings)
    axes = [f"{key}={json.dumps(list(values), default=str)[1:-1]}" for key, values in grid.items()]
    axes += ["--seeds", str(seeds)] if seeds else []
    array_script(
        batch, planned.folder, axes, min(_checked(tasks), len(planned.points)), slurm, setup
    )
    if dry_run:
        return batch.script
    make_folder(planned.folder)
    return batch.submit()


def collective(
    op: str, system: StrPath, gpus: int, *, begin: int | str = 8, end: int | str = "8G",
    factor: int = 2, launch: str = "process", overrides: Mapping[str, Any] | None = None,
) -> list[dict[str, Any]]:  # fmt: skip
    """The nccl-tests table of a preset or a system file: a row for each size."""
    from eidola_par.calibration.table import sweep_sizes
    from eidola_par.calibration.timing import Benchmark

    benchmark = Benchmark(_op_named(op), str(system), gpus, launch, overrides or {})
    return sweep_sizes(
        benchmark, begin, end, factor, lambda message: print(message, file=sys.stderr)
    )


def calibrate(
    logs: Sequence[StrPath], system: StrPath, output: StrPath, *, op: str | None = None,
    gpus: int | None = None, overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:  # fmt: skip
    """Fits a system to nccl-tests logs and writes it. Returns errors and values, before and after."""
    from eidola_par.calibration import calibrate

    paths, op = list(map(Path, logs)), op and _op_named(op)
    return calibrate.calibrate(paths, str(system), Path(output), overrides or {}, op, gpus)


def prove(config: "Config", *, overrides: Mapping[str, Any] | None = None) -> list[str]:
    """Follows every byte of an experiment's collectives; returns a line for each fault."""
    from eidola_par.plan import prove

    return prove(config, overrides)


def _op_named(name: str) -> str:
    """Also as nccl-tests' programs and papers spell it."""
    from eidola_par.calibration.logs import OPS

    letters = name.lower().removesuffix("_perf").replace("_", "").replace("-", "")
    for op in OPS:
        if op.replace("_", "") == letters:
            return op
    raise InputError(f"unknown collective {name!r}; {suggest(name, OPS)}")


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


def _output_of(config: "Config", output: StrPath | None) -> Path:
    return Path(output or ("result" if isinstance(config, Mapping) else Path(config).stem) + ".h5")


def _opened(result: "StrPath | Run") -> "Run":
    return load(result) if isinstance(result, str | os.PathLike) else result


def _checked(ranks: int) -> int:
    if not 1 <= ranks <= MOST_RANKS:
        raise InputError(f"the number of processes must be from 1 to {MOST_RANKS:,}, not {ranks}")
    return ranks
