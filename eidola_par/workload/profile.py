"""The `profile` step: timed writes, reads and waits from a CSV file."""

import csv
import difflib
import io
import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import numpy as np

from eidola_par.config.files import read_text
from eidola_par.config.steps import ProfileStep
from eidola_par.config.units import LARGEST_BYTES, LONGEST_PS
from eidola_par.errors import InputError, suggest
from eidola_par.workload.isa import NO_FLAG
from eidola_par.workload.program import Builder, lanes
from eidola_par.workload.routine import GPU, NOW, Routine, load

COLUMNS = ("gpu", "time_ns", "op", "peer", "bytes", "flag")
_OPS = {"write": 0, "read": 1, "wait": 2}
_SEPARATORS = ",;\t|"
_LINES_BEFORE_HEADER = 20
_NUMBER = re.compile(r"\+?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][+-]?\d\d?)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}\.\d{3}")


def profile_step(builder: Builder, step: ProfileStep, gpus: np.ndarray) -> np.ndarray:
    rows = np.array(list(_Reader(builder, step.path, len(gpus)).rows()), np.int64)
    if not len(rows):
        raise InputError("the profile has no rows", step.path)
    rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
    owner, _, op, peer, size, flag = rows.T
    owner[:], peer[:] = gpus[owner], gpus[peer]
    writes, reads, waits = (op == number for number in _OPS.values())
    builder.expect(owner[writes], peer[writes], size[writes])
    builder.expect(peer[reads], owner[reads], size[reads])
    waited: Counter[tuple[int, int]] = Counter()
    for row in np.flatnonzero(waits):
        waited[owner[row], flag[row]] += 1
        size[row] = waited[owner[row], flag[row]]

    width = rows.shape[1] - 1
    active, starts = np.unique(owner, return_index=True)
    bounds = builder.constants(rows[:, 1:]) + width * np.r_[starts, len(rows)]
    return lanes(active, builder.shared(_player, width), bounds[:-1], bounds[1:])


def _player(builder: Builder, width: int) -> Routine:
    code = builder.routine(2, "profile")
    start_ps = code.let(NOW)
    with code.loop(code.arguments[0], code.arguments[1], width) as row:
        time_ps, op, peer, size, flag = (code.let(load(row + column)) for column in range(width))
        code.hold(start_ps + time_ps - NOW)
        with code.when_less(op, _OPS["read"]):
            code.write(peer, size, flag)
        with code.when_less(0, op % 2):
            code.read(peer, size)
            code.write(GPU, 0, flag)
        with code.when_less(_OPS["read"], op):
            code.wait(flag, size)
    return code


class _Reader:
    def __init__(self, builder: Builder, path: Path, gpus: int) -> None:
        self.builder, self.path, self.gpus = builder, path, gpus
        self.line = 0
        self.separator = ","

    def rows(self) -> Iterator[tuple[int, ...]]:
        """GPU, picoseconds, op, peer, bytes and flag."""
        text = io.StringIO(read_text(self.path), newline=None)
        try:
            header = self._find_header(text)
            places = [header.index(name) if name in header else len(header) for name in COLUMNS]
            needed = max(place for place in places if place < len(header))
            table = csv.reader(text, delimiter=self.separator, skipinitialspace=True, strict=True)
            header_line = self.line
            for cells in table:
                self.line = header_line + table.line_num
                cells = [cell.strip() for cell in cells]
                if not any(cells) or cells[0].startswith("#"):
                    continue
                if any(cells[len(header) :]):
                    raise self._fault(f"{len(cells)} cells, but the header has {len(header)}")
                if len(cells) < needed and cells[-1].lower() != "wait":
                    raise self._fault(f"only {len(cells)} cells; is the file cut off?")
                cells += [""] * (len(header) + 1 - len(cells))
                yield self._row(*(cells[place] for place in places))
        except csv.Error as error:
            raise self._fault(f"not valid CSV: {error}") from error

    def _find_header(self, text: io.StringIO) -> list[str]:
        for self.line in range(1, _LINES_BEFORE_HEADER + 1):
            line = text.readline().lower()
            for self.separator in _SEPARATORS:
                cells = next(
                    csv.reader([line], delimiter=self.separator, skipinitialspace=True), []
                )
                header = [re.sub(r"[\W_]+", "_", cell).strip("_") for cell in cells]
                if len(set(header) & set(COLUMNS)) < 3:
                    continue
                self._check_columns(header)
                return header
        raise InputError(f"found no header line like {','.join(COLUMNS)}", self.path, 1)

    def _check_columns(self, header: list[str]) -> None:
        absent = [name for name in COLUMNS if name not in header]
        unknown = [name for name in header if name and name not in COLUMNS]
        for name in unknown:
            if difflib.get_close_matches(name, absent):
                raise self._fault(f"unknown column {name!r}; {suggest(name, absent)}")
        for name in COLUMNS:
            if header.count(name) > 1 or (name in absent and name != "flag"):
                raise self._fault(f"the header needs the column {name} exactly once")
        if unknown:
            self.builder.notes.append(f"{self.path.name}: not using {', '.join(unknown)}.")

    def _row(
        self, gpu: str, time_ns: str, op: str, peer: str, size: str, flag: str
    ) -> tuple[int, ...]:
        op = op.lower()
        if op not in _OPS:
            raise self._fault(f"unknown op {op!r}; {suggest(op, _OPS)}")
        own = self._whole(gpu, "gpu", self.gpus - 1)
        time_ps = round(self._number(time_ns, "time_ns", LONGEST_PS // 1000) * 1000)
        flag_number = self.builder.flag(flag) if flag else NO_FLAG
        if op == "wait":
            if not flag:
                raise self._fault("a wait needs a flag")
            return own, time_ps, _OPS[op], own, 0, flag_number
        size_bytes = self._whole(size or "0", "bytes", LARGEST_BYTES)
        if not size_bytes and (op == "read" or not flag):
            raise self._fault(f"this {op} moves nothing: give it bytes")
        other = self._whole(peer, "peer", self.gpus - 1)
        return own, time_ps, _OPS[op], other, size_bytes, flag_number

    def _number(self, text: str, column: str, most: int) -> Decimal | int:
        number: Decimal | int
        if text.isdecimal() and len(text) < 30:
            number = int(text)
        else:
            # Where commas cannot be separators they may be decimal marks, and 1.500 may be 1500.
            plain = text.replace(",", ".") if self.separator != "," else text
            doubtful = self.separator == ";" or plain != text or column != "time_ns"
            if doubtful and _GROUPED.fullmatch(plain):
                raise self._fault(
                    f"{column} {text!r} could be a fraction or a number of thousands; "
                    "write it with no digit grouping, or with a fourth decimal"
                )
            if not _NUMBER.fullmatch(plain):
                raise self._fault(f"{column} must be a plain number from 0 up, not {text!r}")
            number = Decimal(plain)
        if number > most:
            raise self._fault(f"{column} {text} is past the largest possible here, {most}")
        return number

    def _whole(self, text: str, column: str, most: int) -> int:
        number = self._number(text, column, most)
        if number != int(number):
            raise self._fault(f"{column} must be a whole number, not {text!r}")
        return int(number)

    def _fault(self, cause: str) -> InputError:
        return InputError(cause, self.path, self.line)
