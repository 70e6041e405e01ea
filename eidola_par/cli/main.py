"""The commands. Each reads its arguments, calls the Python API and prints."""

import gc
import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from eidola_par import api
from eidola_par.engine.launch import launched_rank
from eidola_par.errors import InputError, RunError
from eidola_par.report import text
from eidola_par.results.destination import Destination
from eidola_par.version import __version__

EXIT_STATUS = {"complete": 0, "deadlock": 3, "time_limit": 3, "interrupted": 75}
BAD_INPUT, FAILED = 2, 1

app = typer.Typer(
    help="Simulates the traffic between GPUs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="The experiment, in YAML.")]
ResultFile = Annotated[Path, typer.Argument(metavar="OUT.h5", help="A result file.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Changes a setting: workload.0.size=1GiB."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Prints JSON.")]


def _overrides(assignments: list[str] | None) -> dict[str, Any]:
    if not assignments:
        return {}
    from eidola_par.config.document import parse_assignment

    return dict(map(parse_assignment, assignments))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Prints the version.")
    ] = False,
) -> None:
    """Simulates the traffic between GPUs."""


@app.command()
def init(example: Annotated[str | None, typer.Argument(metavar="[EXAMPLE]")] = None) -> None:
    """Copies a shipped example here, or lists them."""
    if example is None:
        print("\n".join(text.columns(("example", ""), api.examples().items(), left=2)))
        print("Copy one with: eidola init EXAMPLE")
    else:
        files = api.init(example)
        print(f"Wrote {', '.join(map(str, files))}. Run it with: eidola run {files[0]}")


@app.command()
def check(
    config: ConfigFile,
    ranks: Annotated[int, typer.Option("-n", "--ranks", help="The ranks to plan for.")] = 1,
    assignments: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Validates an experiment; shows its size, lookahead, balance and estimated cost."""
    estimate = api.check(config, ranks=ranks, overrides=_overrides(assignments))
    print(json.dumps(estimate, indent=2) if as_json else text.estimate_text(estimate))


@app.command()
def run(
    config: ConfigFile,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="The result; CONFIG's name with .h5.")
    ] = None,
    ranks: Annotated[int | None, typer.Option("-n", "--ranks", help="Starts MPI ranks.")] = None,
    assignments: Overrides = None,
    max_wall: Annotated[
        str | None, typer.Option(metavar="TIME", help="Stops after this much real time: 30min.")
    ] = None,
    profile: Annotated[
        Path | None, typer.Option("--save-profile", help="Also saves what each GPU sent, as CSV.")
    ] = None,
) -> None:
    """Simulates an experiment into an HDF5 file."""
    overrides = _overrides(assignments)
    if profile:
        Destination.reserve(profile, ".csv").clean_up()
        overrides["output.detail"] = True
    result = api.run(
        config, output, ranks=ranks, overrides=overrides, max_wall=max_wall,
        progress=True,
    )  # fmt: skip
    if launched_rank() == 0:
        stream = sys.stdout if result.status == "complete" else sys.stderr
        print(text.summary_text(api.summary(result)), f"Wrote {result.path}", sep="\n", file=stream)
        if profile and result.status == "complete":
            api.export(result, "profile", profile)
    raise typer.Exit(EXIT_STATUS[result.status])


@app.command()
def sweep(
    config: ConfigFile,
    folder: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="For all results.")],
    axes: Annotated[list[str] | None, typer.Argument(metavar="[KEY=V1,V2]...")] = None,
    seeds: Annotated[
        int | None, typer.Option(help="Repeats each point over this many seeds.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option("-j", "--workers", help="One for each core by default.")
    ] = None,
    assignments: Overrides = None,
) -> None:
    """Runs a grid of settings and seeds; gives one table and one plot."""
    from eidola_par.config.document import parse_values

    grid = dict(map(parse_values, axes or []))
    if len(grid) < len(axes or []):
        raise InputError("a key is swept twice")
    table = api.sweep(
        config, grid, folder, seeds=seeds, overrides=_overrides(assignments), workers=workers,
        progress=True,
    )  # fmt: skip
    print(text.sweep_text(table, api.percentiles(table) if "seed" in table else None))
    print(f"Wrote {folder / 'sweep.csv'} and {folder / 'sweep.png'}")
    raise typer.Exit(0 if (table["status"] == "complete").all() else FAILED)


@app.command()
def summary(result: ResultFile, as_json: AsJson = False) -> None:
    """Sums up a result."""
    figures = api.summary(result)
    print(json.dumps(figures, indent=2) if as_json else text.summary_text(figures))


@app.command()
def diff(
    first: Annotated[Path, typer.Argument(metavar="A.h5")],
    second: Annotated[Path, typer.Argument(metavar="B.h5")],
) -> None:
    """Exits with 0 if every simulated result is identical; else with 1, and shows what changed."""
    lines = api.diff(first, second)
    print(text.printable("\n".join(lines)) or "The results are identical.")
    raise typer.Exit(1 if lines else 0)


@app.command()
def report(
    result: ResultFile,
    other: Annotated[
        Path | None, typer.Argument(metavar="[OTHER.h5]", help="A run to compare with.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Beside the result by default.")
    ] = None,
) -> None:
    """Explains a result, or compares two, in one HTML file that works offline."""
    print(f"Wrote {api.write_report(result, output, against=other)}")


@app.command()
def export(
    result: ResultFile,
    format: Annotated[str, typer.Option(help="perfetto, csv (a folder) or profile.")],
    output: Annotated[Path, typer.Option("-o", "--output")],
) -> None:
    """Writes a result for other tools."""
    api.export(result, format, output)
    print(f"Wrote {output}")


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # we use no BLAS, and its threads spin
    gc.set_threshold(200_000)  # imports and parsers make many objects, and few cycles
    try:
        if launched_rank() > 0:
            _follow()
        app(prog_name="eidola")
    except (InputError, RunError, MemoryError) as error:
        if launched_rank() == 0:
            print(text.printable(f"error: {str(error) or 'out of memory'}"), file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
    finally:
        gc.freeze()  # or the interpreter would collect everything on its way out


def _follow() -> None:
    """Under a launcher, rank 0 alone prints, and alone runs every command but `run`."""
    if sys.argv[1:2] != ["run"]:
        sys.exit(0)
    sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    try:
        sys.exit(app(standalone_mode=False))
    except (InputError, RunError, MemoryError):
        raise
    except Exception as error:
        # Rank 0 explains a wrong option. A launcher may end it if another rank fails first.
        if not hasattr(error, "exit_code"):
            raise
        sys.exit(0)
