"""CSV files as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from eidola_par.config.files import read_text
from eidola_par.errors import InputError

_SEPARATORS = ",;\t| "
_MOST_TITLE_LINES = 20
_NUMBER = re.compile(r"\+?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][+-]?\d\d?)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}\.\d{3}")


def column_name(cell: str) -> str:
    """`Time (ns)` is `time_ns`."""
    return re.sub(r"[\W_]+", "_", cell.lower()).strip("_")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.replace(",", ".")))


class Table:
    """Skips title lines up to the first row, which also shows the separator."""

    def __init__(
        self, path: Path, is_first_row: Callable[[list[str]], bool], expected: str
    ) -> None:
        self.path, self.line = path, 0
        self._text = io.StringIO(read_text(path), newline=None)
        while self.line < _MOST_TITLE_LINES:
            line, self.line = self._text.readline().strip("\n"), self.line + 1
            for self._separator in _SEPARATORS:
                cells = next(self._parse([line], strict=False), [])
                self.first_row = [cell.strip() for cell in cells]
                if is_first_row(self.first_row):
                    return
        raise InputError(f"found no {expected}", path, 1)

    def _parse(self, lines: Iterable[str], strict: bool) -> Iterator[list[str]]:
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=strict)
        first_line = self.line
        try:
            for cells in reader:
                self.line = first_line + reader.line_num * strict
                if "".join(cells).strip() and not cells[0].startswith("#"):
                    yield cells
        except csv.Error as error:
            raise self.fault(f"not valid CSV: {error}") from error

    def later_rows(self) -> Iterator[list[str]]:
        """Without empty rows and comments."""
        return ([cell.strip() for cell in cells] for cells in self._parse(self._text, strict=True))

    def read_columns(self) -> None:
        """Reads the later rows for `column`. `widths` is how many cells each had."""
        width, rows, self._lines, widths = len(self.first_row), [], [], []
        for cells in self._parse(self._text, strict=True):
            widths.append(len(cells))
            if len(cells) != width:
                if "".join(cells[width:]).strip():
                    raise self.fault(f"{len(cells)} cells, but the header has {width}")
                cells = (cells + [""] * width)[:width]
            rows += cells
            self._lines.append(self.line)
        self.widths = np.array(widths, np.int64)
        self._columns = [rows[index::width] for index in range(width)]

    def column(self, index: int, read: Callable[[str], int], wanted: Any = True) -> list[int]:
        """The numbers of a column, or 0 where not `wanted`. Each distinct text is read once."""
        cells: list[Any] = self._columns[index]
        if not np.all(wanted):
            cells = [cell if keep else None for cell, keep in zip(cells, wanted, strict=True)]
        values = dict.fromkeys(cells, 0)
        for text in values:
            try:
                values[text] = 0 if text is None else read(text.strip())
            except InputError:
                self.line = self._lines[cells.index(text)]
                read(text.strip())  # to fail again, at the right line
        return list(map(values.__getitem__, cells))

    def refuse_rows(self, wrong: np.ndarray, cause: str) -> None:
        if wrong.any():
            raise InputError(cause, self.path, self._lines[wrong.argmax()])

    def number(self, text: str, what: str, most: int, whole: bool = False) -> Decimal | int:
        number: Decimal | int
        if text.isdecimal() and len(text) < 30:
            number = int(text)
        else:
            # Where commas cannot be separators they may be decimal marks, and 1.500 may be 1500.
            plain = text.replace(",", ".") if self._separator != "," else text
            if (whole or self._separator == ";" or plain != text) and _GROUPED.fullmatch(plain):
                raise self.fault(
                    f"{what} {text!r} could be a fraction or a number of thousands; "
                    "write it with no digit grouping, or with a fourth decimal"
                )
            if not _NUMBER.fullmatch(plain):
                raise self.fault(f"{what} must be a plain number from 0 up, not {text!r}")
            number = Decimal(plain)
        if number > most:
            raise self.fault(f"{what} {text} is past the largest possible here, {most}")
        return number

    def whole(self, text: str, what: str, most: int) -> int:
        number = self.number(text, what, most, whole=True)
        if number != int(number):
            raise self.fault(f"{what} must be a whole number, not {text!r}")
        return int(number)

    def fault(self, cause: str) -> InputError:
        return InputError(cause, self.path, self.line)
