"""Eidola: a parallel simulator of the traffic between GPUs. See docs/python.md."""

from eidola_par.api import (
    calibrate,
    check,
    collective,
    diff,
    examples,
    export,
    init,
    load,
    percentiles,
    prove,
    resume,
    run,
    schema,
    submit,
    submit_sweep,
    summary,
    sweep,
    write_report,
)
from eidola_par.errors import InputError, RunError
from eidola_par.version import __version__

__all__ = [
    "InputError",
    "RunError",
    "__version__",
    "calibrate",
    "check",
    "collective",
    "diff",
    "examples",
    "export",
    "init",
    "load",
    "percentiles",
    "prove",
    "resume",
    "run",
    "schema",
    "submit",
    "submit_sweep",
    "summary",
    "sweep",
    "write_report",
]  # fmt: skip
