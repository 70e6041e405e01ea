"""CSV files in which text stays text."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame

FORMULA_STARTS = tuple("=+-@\t\r")


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def write_csv(table: "DataFrame", path: Path, append: bool = False) -> None:
    """A spreadsheet would run a cell that starts like a formula, so it gets an apostrophe."""
    table = table.reset_index() if table.index.name else table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_inert)
    table.rename(columns=_inert).to_csv(
        path, index=False, mode="a" if append else "w", header=not append
    )
