"""Profile files: rows of timed writes, reads and waits."""

import difflib
import re
from collections.abc import Callable
from decimal import Decimal
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from eidola_par.config.tables import Table, column_name
from eidola_par.config.units import LARGEST_BYTES, LONGEST_PS
from eidola_par.errors import InputError, suggest
from eidola_par.workload.isa import NO_FLAG, NO_LABEL
from eidola_par.workload.program import Builder

_FIELDS = ("gpu", "workgroup", "time_ps", "op", "peer", "bytes", "flag", "tag", "label", "pace_ps")
ROW = np.dtype([(name, "i8") for name in _FIELDS])
NO_WORKGROUP = -1

_COLUMNS = (
    "gpu", "time_ns", "time_ticks", "op", "peer", "bytes", "flag", "workgroup", "label", "tag",
    "pace_ps",
)  # fmt: skip
_LARGEST_NUMBER = (1 << 31) - 1


class RowOp(IntEnum):
    WRITE = 0
    READ = 1
    WAIT = 2
    MARK = 3  # only ends a labelled stretch
    START = 4  # only sets the zero of time


_OPS = {op.name.lower(): op for op in RowOp}


def read_profile(builder: Builder, path: Path, gpus: int, clock_hz: int | None) -> np.ndarray:
    """The rows of a file, or of a folder of files, by GPU, work-group and time."""
    files = [path]
    if path.is_dir():
        files = sorted(
            f for f in path.iterdir() if re.fullmatch(r"[^.].*\.[ct]sv(\.gz)?", f.name.lower())
        )
    parts = [_File(builder, file, gpus, clock_hz).rows() for file in files]
    rows = np.concatenate([np.zeros(0, ROW), *(part for part, _ in parts)])
    times_ps = np.array([time_ps for _, times in parts for time_ps in times], object)
    # Raw clocks count from boot, and pass 64 bits of picoseconds; so subtract starts first.
    is_start = rows["op"] == RowOp.START
    if is_start.any():
        owners = rows[["gpu", "workgroup"]].tolist()
        latest_first = sorted(np.flatnonzero(is_start), key=times_ps.__getitem__, reverse=True)
        starts = {owners[index]: times_ps[index] for index in latest_first}
        times_ps -= [starts.get(owner, starts.get((owner[0], NO_WORKGROUP), 0)) for owner in owners]
    for wrong, cause in (
        (times_ps < 0, "before its start row"),
        (times_ps > LONGEST_PS, "past 10^6 s; it needs a start row"),
    ):
        if wrong.any():
            raise InputError(f"a row of GPU {rows['gpu'][wrong.argmax()]} is {cause}", path)
    rows["time_ps"] = times_ps
    rows = rows[~is_start]
    if not len(rows):
        raise InputError("the profile has no rows", path)
    return rows[np.lexsort((rows["time_ps"], rows["workgroup"], rows["gpu"]))]


class _File:
    def __init__(self, builder: Builder, path: Path, gpus: int, clock_hz: int | None) -> None:
        self.builder, self.gpus = builder, gpus
        self.table = table = Table(
            path, lambda cells: len(set(map(_column, cells)) & set(_COLUMNS)) >= 3,
            "header line like gpu,time_ns,op,peer,bytes,flag",
        )  # fmt: skip
        self.header = header = [_column(cell) for cell in table.first_row]
        self.time_column = "time_ticks" if "time_ticks" in header else "time_ns"
        self.own_gpu = "".join(re.findall(r"\d+", path.name)[-1:]) if "gpu" not in header else ""
        self._check_columns()
        if self.time_column == "time_ticks" and not clock_hz:
            raise table.fault("ticks need a `clock`, on this step or on system.gpu")
        self.ticks_per_s = clock_hz if self.time_column == "time_ticks" and clock_hz else 10**9

    def _check_columns(self) -> None:
        header, fault = self.header, self.table.fault
        absent = [name for name in _COLUMNS if name not in header]
        unknown = [name for name in header if name and name not in _COLUMNS]
        for name in unknown:
            if difflib.get_close_matches(name, absent, cutoff=0.75):
                raise fault(f"unknown column {name!r}; {suggest(name, absent)}")
        if "time_ns" in header and "time_ticks" in header:
            raise fault("keep one of time_ns and time_ticks")
        needed = ["op", "peer", "bytes", self.time_column] + ["gpu"] * (not self.own_gpu)
        for name in _COLUMNS:
            if header.count(name) > 1 or (name in absent and name in needed):
                raise fault(f"the header needs the column {name} exactly once")
        if unknown:
            self.builder.notes.append(f"{self.table.path.name}: not using {', '.join(unknown)}.")

    def rows(self) -> tuple[np.ndarray, list[int]]:
        """The rows, and beside them their picoseconds."""
        header, table = self.header, self.table
        table.read_columns()
        rows = np.zeros(len(table.widths), ROW)

        def fill(name: str, read: Callable[[str], int], wanted: Any = True) -> np.ndarray:
            given = name in header
            rows[name] = table.column(header.index(name), read, wanted) if given else read("")
            return rows[name]

        def whole(name: str, most: int, default: int | None = None) -> Callable[[str], int]:
            return lambda text: (
                table.whole(text, name, most) if text or default is None else default
            )

        op = fill("op", self._op)
        moves = op <= RowOp.READ
        last = max(map(header.index, ("peer", "bytes", self.time_column)))
        table.refuse_rows(moves & (table.widths <= last), "too few cells; is the file cut off?")
        fill("gpu", lambda text: table.whole(text or self.own_gpu, "gpu", self.gpus - 1))
        fill("peer", whole("peer", self.gpus - 1), moves)
        fill("workgroup", whole("workgroup", _LARGEST_NUMBER, NO_WORKGROUP))
        fill("tag", whole("tag", _LARGEST_NUMBER, 0))
        fill("pace_ps", whole("pace_ps", LONGEST_PS, 0))
        fill("label", lambda text: self.builder.label(text) if text else NO_LABEL)
        empty = fill("bytes", whole("bytes", LARGEST_BYTES, 0), moves) == 0
        no_flag = fill("flag", self._flag) == NO_FLAG
        table.refuse_rows(no_flag & (op == RowOp.WAIT), "a wait needs a flag")
        table.refuse_rows(
            moves & empty & (no_flag | (op == RowOp.READ)), "this moves nothing: give it bytes"
        )
        return rows, table.column(header.index(self.time_column), self._time_ps)

    def _op(self, text: str) -> int:
        if text.lower() not in _OPS:
            raise self.table.fault(f"unknown op {text!r}; {suggest(text, _OPS)}")
        return _OPS[text.lower()]

    def _time_ps(self, text: str) -> int:
        ticks = self.table.number(text, self.time_column, 1 << 64)
        return round(Decimal(ticks) * 10**12 / self.ticks_per_s)

    def _flag(self, text: str) -> int:
        if re.fullmatch(r"id:\d+", text):  # a flag that the recorded workload numbered itself
            return self.table.whole(text[3:], "a flag's id", _LARGEST_NUMBER)
        return self.builder.flag(text) if text else NO_FLAG


def _column(cell: str) -> str:
    return column_name(cell).replace("work_group", "workgroup")
