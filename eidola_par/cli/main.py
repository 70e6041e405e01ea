"""The `eidola` command. Each subcommand reads its arguments, calls the Python API and prints."""

import gc
import os
import sys
from typing import Annotated

import typer

from eidola_par.cli import batches, machines, results, running
from eidola_par.cli.options import BAD_INPUT, FAILED
from eidola_par.engine.launch import launched_rank
from eidola_par.errors import InputError, RunError
from eidola_par.report import text
from eidola_par.version import __version__

app = typer.Typer(
    help="Simulates the traffic between GPUs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (
    running.init, running.check, running.run, running.resume, results.summary, results.report,
    results.diff, results.export, batches.sweep, machines.collective, machines.calibrate,
    running.schema,
):  # fmt: skip
    app.command()(command)
app.command(
    context_settings={
        "allow_extra_args": True,
        "ignore_unknown_options": True,
        "help_option_names": ["--help"],
    }
)(batches.submit)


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
    """Under a launcher, rank 0 alone prints, and alone runs every command but `run` and `resume`."""
    if sys.argv[1:2] not in (["run"], ["resume"]):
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
