"""The commands that stand in for nccl-tests, and that learn from it."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from eidola_par import api
from eidola_par.cli.options import AsJson, Overrides, overrides_from
from eidola_par.report import text

System = Annotated[str, typer.Option(metavar="PRESET_OR_FILE")]


def collective(
    op: str,
    system: System,
    gpus: Annotated[int, typer.Option()],
    begin: Annotated[str, typer.Option("-b", help="The first size; 8G is 2^33.")] = "8",
    end: Annotated[str, typer.Option("-e", help="The last size.")] = "8G",
    factor: Annotated[int, typer.Option("-f", help="From each size to the next.")] = 2,
    launch: Annotated[str, typer.Option(help="process, thread or single-thread.")] = "process",
    assignments: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Prints the nccl-tests table of a simulated machine."""
    rows = api.collective(
        op, system, gpus, begin=begin, end=end, factor=factor, launch=launch,
        overrides=overrides_from(assignments),
    )  # fmt: skip
    cells = [
        (
            r["bytes"],
            f"{r['time_us']:.2f}",
            f"{r['algbw_gbs']:.2f}",
            f"{r['busbw_gbs']:.2f}",
            text.choice(r),
        )
        for r in rows
    ]
    header = ("size (B)", "time (us)", "algbw (GB/s)", "busbw (GB/s)", "algorithm")
    print(json.dumps(rows, indent=2) if as_json else "\n".join(text.columns(header, cells, left=0)))


def calibrate(
    logs: Annotated[list[Path], typer.Argument(metavar="LOG...")],
    system: System,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="SYSTEM.yaml")],
    op: Annotated[str | None, typer.Option(help="If the logs do not say.")] = None,
    gpus: Annotated[int | None, typer.Option(help="If the logs do not say.")] = None,
    assignments: Overrides = None,
) -> None:
    """Fits a system to nccl-tests or rccl-tests logs."""
    fit = api.calibrate(
        logs, system, output, op=op, gpus=gpus, overrides=overrides_from(assignments)
    )

    def change(case: dict[str, Any], key: str) -> str:
        return (
            "-"
            if case["after"][key] is None
            else f"{case['before'][key]:.1%} -> {case['after'][key]:.1%}"
        )

    lines = [
        "Mean absolute error, before and after:",
        *text.columns(
            ("log", "collective", "GPUs", "sizes", "outliers", "all sizes", "from 64 MiB"),
            ((c["name"], c["op"], c["gpus"], c["sizes"], c["outliers"], change(c, "all"), change(c, "large"))
             for c in fit["cases"]), left=2,
        ),
        "",
        *text.columns(
            ("parameter", "before", "after", ""),
            ((p["key"], p["before"], p["after"], "at its bound" * p["at_bound"]) for p in fit["parameters"]),
        ),
        "",
        f"The logs could not determine: {', '.join(fit['undetermined']) or 'nothing'}.",
        *(f"Note: {note}" for note in fit["notes"]),
        f"Wrote {output}; name it as system.preset, or after --system.",
    ]  # fmt: skip
    print(text.printable("\n".join(lines)))
