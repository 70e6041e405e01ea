"""The commands that prepare and make one run."""

import json
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eidola_par import api
from eidola_par.cli.options import (
    EXIT_STATUS,
    AsJson,
    CheckpointEvery,
    ConfigFile,
    MaxWall,
    Overrides,
    Ranks,
    ResultFile,
    overrides_from,
)
from eidola_par.config.request import CHECKPOINT_EVERY
from eidola_par.engine.launch import launched_rank
from eidola_par.report import text
from eidola_par.results.destination import checked_target

if TYPE_CHECKING:
    from eidola_par.report.run import Run


def init(example: Annotated[str | None, typer.Argument(metavar="[EXAMPLE]")] = None) -> None:
    """Copies a shipped example here, or lists them."""
    if example is None:
        print("\n".join(text.columns(("example", ""), api.examples().items(), left=2)))
        print("Copy one with: eidola init EXAMPLE")
    else:
        files = api.init(example)
        print(f"Wrote {', '.join(map(str, files))}. Run it with: eidola run {files[0]}")


def schema(
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Prints a reference instead.")
    ] = False,
) -> None:
    """Prints a JSON Schema of the settings, for editors."""
    from eidola_par.config.schema import reference

    print(reference() if markdown else json.dumps(api.schema(), indent=1) + "\n", end="")


def check(
    config: ConfigFile,
    ranks: Annotated[int, typer.Option("-n", "--ranks", help="The ranks to plan for.")] = 1,
    assignments: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Validates an experiment; shows its size, lookahead, balance and estimated cost."""
    estimate = api.check(config, ranks=ranks, overrides=overrides_from(assignments))
    print(json.dumps(estimate, indent=2) if as_json else text.estimate_text(estimate))


def run(
    config: ConfigFile,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="The result; CONFIG's name with .h5.")
    ] = None,
    ranks: Ranks = None,
    assignments: Overrides = None,
    max_wall: MaxWall = None,
    checkpoint_every: CheckpointEvery = CHECKPOINT_EVERY,
    restart: Annotated[bool, typer.Option("--restart", help="Discards any checkpoint.")] = False,
    profile: Annotated[
        Path | None, typer.Option("--save-profile", help="Also saves what each GPU sent, as CSV.")
    ] = None,
) -> None:
    """Simulates an experiment into an HDF5 file."""
    overrides = overrides_from(assignments)
    if profile:
        checked_target(profile, ".csv")
        overrides["output.detail"] = True
    result = api.run(
        config, output, ranks=ranks, overrides=overrides, max_wall=max_wall,
        checkpoint_every=checkpoint_every, restart=restart, progress=True,
    )  # fmt: skip
    if profile and result.status == "complete" and launched_rank() == 0:
        api.export(result, "profile", profile)
    _conclude(result)


def resume(
    result: ResultFile,
    ranks: Ranks = None,
    max_wall: MaxWall = None,
    checkpoint_every: CheckpointEvery = CHECKPOINT_EVERY,
) -> None:
    """Goes on from a run's last checkpoint, on any number of ranks."""
    _conclude(
        api.resume(
            result, ranks=ranks, max_wall=max_wall, checkpoint_every=checkpoint_every, progress=True
        )
    )


def _conclude(result: "Run") -> None:
    if launched_rank() == 0:
        stream = sys.stdout if result.status == "complete" else sys.stderr
        print(text.summary_text(api.summary(result)), f"Wrote {result.path}", sep="\n", file=stream)
        if result.status == "interrupted":
            print(f"Go on with: eidola resume {shlex.quote(str(result.path))}", file=stream)
    raise typer.Exit(EXIT_STATUS[result.status])
