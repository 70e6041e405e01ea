"""Whether two runs simulated the same thing and, if not, what moved. How they ran does not count."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from eidola_par.config.units import format_size, format_time
from eidola_par.report.findings import Blame
from eidola_par.report.summary import summarise
from eidola_par.results.file import ResultFile

_ROWS_AT_ONCE = 1 << 20
_MOST_LISTED = 5


def differences(first: ResultFile, second: ResultFile) -> list[str]:
    heads = [
        f"{name}: {getattr(first, name)} -> {getattr(second, name)}"
        for name in ("status", "gpu_count", "fidelity", "interval_ps", "cycle_ps")
        if getattr(first, name) != getattr(second, name)
    ]
    ours, theirs = set(first.table_names()), set(second.table_names())
    tables = [
        name.removesuffix("/rows")
        for name in sorted(ours | theirs)
        if not name.endswith("/first_row")  # it follows from the rows
        and not (name in ours and name in theirs and _are_equal(first, second, name))
    ]
    if not (heads or tables or first.end_ps != second.end_ps):
        return []
    lines = [f"End time: {_change(first.end_ps, second.end_ps)}", *heads]
    lines += _listed("Settings", _settings_changes(first, second))
    for title, measure in _MEASURES.items():
        before, after = measure(first), measure(second)
        moved = [key for key in before | after if before.get(key) != after.get(key)]
        moved.sort(key=lambda key: -abs(after.get(key, 0) - before.get(key, 0)))
        shown = [
            f"{key}: {_change(before.get(key), after.get(key))}"
            for key in moved[: _MOST_LISTED + 1]
        ]
        lines += _listed(title, shown, len(moved))
    return lines + [f"Tables that differ: {', '.join(tables)}"] * bool(tables)


def _are_equal(first: ResultFile, second: ResultFile, name: str) -> bool:
    length = first.length(name)
    slabs = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, length, _ROWS_AT_ONCE))
    pairs = ((first.records(name, rows), second.records(name, rows)) for rows in slabs)
    return length == second.length(name) and all(
        ours.dtype.names == theirs.dtype.names and np.array_equal(ours, theirs)
        for ours, theirs in pairs
    )


def _listed(title: str, lines: list[str], count: int | None = None) -> list[str]:
    count = len(lines) if count is None else count
    shown = lines if count <= _MOST_LISTED + 1 else lines[:_MOST_LISTED]
    more = [f"and {count - len(shown):,} more"] * (count > len(shown))
    return [f"{title}:", *(f"  {line}" for line in shown + more)] if lines else []


def _change(before_ps: float | None, after_ps: float | None) -> str:
    before, after = ("none" if ps is None else format_time(ps) for ps in (before_ps, after_ps))
    if before_ps is None or after_ps is None:
        return f"{before} -> {after}"
    if before_ps == after_ps:
        return f"{before} in both"
    amount = f"{'+' if after_ps > before_ps else '-'}{format_time(abs(after_ps - before_ps))}"
    return f"{before} -> {after} ({amount}" + (
        f", {after_ps / before_ps - 1:+.1%})" if before_ps else ")"
    )


def _flat(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for name, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(part, f"{key}.{name}" if key else str(name))
    else:
        yield key, value


def _settings_changes(first: ResultFile, second: ResultFile) -> list[str]:
    before, after = (dict(_flat(result.run["settings"])) for result in (first, second))
    return [
        f"{key}: {before.get(key, 'not set')} -> {after.get(key, 'not set')}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]


def _path_parts(result: ResultFile) -> dict[str, float]:
    return dict(blame.total_ps.items()) if (blame := Blame.of(result)) else {}


def _steps(result: ResultFile) -> dict[str, float]:
    return {
        f"{index} ({row['kind'].decode()})": int(row["last_exit_ps"] - row["first_entry_ps"])
        for index, row in enumerate(result.records("steps"))
        if row["exits"]
    }


def _collectives(result: ResultFile) -> dict[str, float]:
    return {
        f"{row['op']} of {format_size(row['bytes'])} on {row['group_size']} GPUs": row["time_us"]
        * 1e6
        for row in summarise(result)["collectives"]
    }


def _links(result: ResultFile) -> dict[str, float]:
    """Parallel cables count together."""
    times_ps: dict[str, float] = {}
    for link, busy_ps in enumerate(result.records("totals/link")["busy_ps"].tolist()):
        name = result.link_name(link)
        times_ps[name] = times_ps.get(name, 0) + busy_ps
    return times_ps


def _gpus(result: ResultFile) -> dict[str, float]:
    totals = result.records("totals/gpu")
    return {
        f"GPU {gpu} {state}": time_ps
        for state in ("compute", "host", "wait")
        for gpu, time_ps in enumerate(totals[f"{state}_ps"].tolist())
    }


_MEASURES: dict[str, Callable[[ResultFile], dict[str, float]]] = {
    "Critical path": _path_parts,
    "Steps": _steps,
    "Collectives (median)": _collectives,
    "Links (time busy)": _links,
    "GPUs": _gpus,
}
