"""The commands for sweeps and for Slurm."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from eidola_par import api
from eidola_par.cli.options import (
    FAILED,
    CheckpointEvery,
    ConfigFile,
    DryRun,
    Overrides,
    Setup,
    overrides_from,
)
from eidola_par.config.request import CHECKPOINT_EVERY
from eidola_par.errors import InputError
from eidola_par.report import text


def submit(
    context: typer.Context,
    config: ConfigFile,
    assignments: Overrides = None,
    setup: Setup = None,
    mpi: Annotated[
        str | None, typer.Option(help="srun's plug-in; by default the loaded MPI's.")
    ] = None,
    checkpoint_every: CheckpointEvery = CHECKPOINT_EVERY,
    dry_run: DryRun = False,
) -> None:
    """Submits a Slurm job that requeues and resumes by itself.

    `-o OUT.h5` names the result. Other options after CONFIG go to sbatch.
    """
    # Declared as an option, -o would also be found inside Slurm's, such as -Aproject.
    options, output = list(context.args), None
    if "-o" in options[:-1]:
        _, output = (options.pop(place) for place in [options.index("-o")] * 2)
    answer = api.submit(
        config, output, slurm=options, setup=setup or (), mpi=mpi,
        overrides=overrides_from(assignments), checkpoint_every=checkpoint_every, dry_run=dry_run,
    )  # fmt: skip
    print(answer.rstrip() if dry_run else f"Submitted batch job {answer}")


def sweep(
    config: ConfigFile,
    folder: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="For all results.")],
    axes: Annotated[list[str] | None, typer.Argument(metavar="[KEY=V1,V2]...")] = None,
    seeds: Annotated[
        int | None, typer.Option(help="Repeats each point over so many seeds.")
    ] = None,
    assignments: Overrides = None,
    workers: Annotated[
        int | None, typer.Option("-j", help="Processes; one a core by default.")
    ] = None,
    part: Annotated[str, typer.Option(metavar="I/N", help="Runs one share of the points.")] = "1/1",
    array: Annotated[
        int | None, typer.Option(help="Submits a Slurm array of so many tasks.")
    ] = None,
    slurm: Annotated[str, typer.Option(metavar="'OPTIONS'", help="For sbatch, with --array.")] = "",
    setup: Setup = None,
    dry_run: DryRun = False,
) -> None:
    """Runs a grid of settings and seeds; gives one table and one plot."""
    from eidola_par.config.document import parse_values

    grid, overrides = dict(map(parse_values, axes or [])), overrides_from(assignments)
    if len(grid) < len(axes or []):
        raise InputError("a key is swept twice")
    if (workers or part != "1/1") if array else (slurm or setup or dry_run):
        raise InputError("--slurm, --setup and --dry-run go with --array; -j and --part without it")
    try:
        options, (share, shares) = shlex.split(slurm), map(int, part.split("/"))
    except ValueError as error:
        raise InputError("--part is like 2/5, and quotes in --slurm must close") from error
    if array is not None:
        answer = api.submit_sweep(
            config, grid, folder, tasks=array, seeds=seeds, overrides=overrides, slurm=options,
            setup=setup or (), dry_run=dry_run,
        )  # fmt: skip
        print(answer.rstrip() if dry_run else f"Submitted batch job {answer}")
        return
    table = api.sweep(
        config, grid, folder, seeds=seeds, overrides=overrides, workers=workers,
        part=(share, shares), progress=True,
    )  # fmt: skip
    print(text.sweep_text(table, api.percentiles(table) if "seed" in table else None))
    print(f"Wrote {folder / 'sweep.csv'} and {folder / 'sweep.png'}")
    raise typer.Exit(0 if table["status"].isin(("complete", "not run")).all() else FAILED)
