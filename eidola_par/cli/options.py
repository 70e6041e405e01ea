"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer

EXIT_STATUS = {"complete": 0, "deadlock": 3, "time_limit": 3, "interrupted": 75}
BAD_INPUT, FAILED = 2, 1

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="The experiment, in YAML.")]
ResultFile = Annotated[Path, typer.Argument(metavar="OUT.h5", help="A result file.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Changes a setting: workload.0.size=1GiB."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Prints JSON.")]
Ranks = Annotated[int | None, typer.Option("-n", "--ranks", help="Starts MPI ranks.")]
MaxWall = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Stops, with a checkpoint, within this real time."),
]
CheckpointEvery = Annotated[
    str, typer.Option(metavar="TIME", help="Real time between checkpoints.")
]
Setup = Annotated[
    list[str] | None, typer.Option(metavar="LINE", help="A shell line that the job runs first.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Prints the script, and submits nothing.")]


def overrides_from(assignments: list[str] | None) -> dict[str, Any]:
    if not assignments:
        return {}
    from eidola_par.config.document import parse_assignment

    return dict(map(parse_assignment, assignments))
