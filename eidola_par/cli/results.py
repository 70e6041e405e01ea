"""The commands that read results."""

import json
from pathlib import Path
from typing import Annotated

import typer

from eidola_par import api
from eidola_par.cli.options import (
    AsJson,
    ResultFile,
)
from eidola_par.report import text


def summary(result: ResultFile, as_json: AsJson = False) -> None:
    """Sums up a result."""
    figures = api.summary(result)
    print(json.dumps(figures, indent=2) if as_json else text.summary_text(figures))


def diff(
    first: Annotated[Path, typer.Argument(metavar="A.h5")],
    second: Annotated[Path, typer.Argument(metavar="B.h5")],
) -> None:
    """Exits with 0 if every simulated result is identical; else with 1, and shows what changed."""
    lines = api.diff(first, second)
    print(text.printable("\n".join(lines)) or "The results are identical.")
    raise typer.Exit(1 if lines else 0)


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


def export(
    result: ResultFile,
    format: Annotated[str, typer.Option(help="perfetto, csv (a folder) or profile.")],
    output: Annotated[Path, typer.Option("-o", "--output")],
) -> None:
    """Writes a result for other tools."""
    api.export(result, format, output)
    print(f"Wrote {output}")
