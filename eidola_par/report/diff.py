"""Whether two runs simulated the same thing. How they were run does not count."""

import numpy as np

from eidola_par.config.units import format_time
from eidola_par.results.file import ResultFile

_ROWS_AT_ONCE = 1 << 20


def differences(first: ResultFile, second: ResultFile) -> list[str]:
    lines = []
    for name in ("status", "gpu_count", "fidelity", "end_ps", "interval_ps", "cycle_ps"):
        before, after = getattr(first, name), getattr(second, name)
        if before != after and name.endswith("_ps"):
            change = f"{format_time(before)} -> {format_time(after)} ({after - before:+,} ps)"
            lines.append(f"{name.removesuffix('_ps')}: {change}")
        elif before != after:
            lines.append(f"{name}: {before} -> {after}")
    ours, theirs = set(first.table_names()), set(second.table_names())
    for name in sorted(ours | theirs):
        if name.endswith("/first_row"):
            continue  # it follows from the rows
        both = name in ours and name in theirs
        if found := _table_change(first, second, name) if both else "in only one of the files":
            lines.append(f"{name.removesuffix('/rows')}: {found}")
    return lines


def _table_change(first: ResultFile, second: ResultFile, name: str) -> str | None:
    length = first.length(name)
    if length != second.length(name):
        return f"{length:,} rows -> {second.length(name):,}"
    changed, example = 0, ""
    for start in range(0, length, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        before, after = first.records(name, rows), second.records(name, rows)
        if before.dtype.names != after.dtype.names:
            return "the columns differ"
        differing = np.flatnonzero(before != after)
        if len(differing) and not changed:
            example = f"row {start + differing[0]}: {_row_change(before, after, differing[0])}"
        changed += len(differing)
    return f"{changed:,} of {length:,} rows differ; {example}" if changed else None


def _row_change(before: np.ndarray, after: np.ndarray, row: int) -> str:
    for field in before.dtype.names or ():
        if before[field][row] != after[field][row]:
            return f"{field} {before[field][row].item()!r} -> {after[field][row].item()!r}"
    return f"{before[row].item()!r} -> {after[row].item()!r}"
