"""A result as a folder of CSV files."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas

from eidola_par.report.spreadsheet import write_csv
from eidola_par.results.destination import replacing
from eidola_par.results.layout import COUNTERS
from eidola_par.results.reader import Result

_GPUS_AT_ONCE = 64
_ROWS_AT_ONCE = 1 << 20


def write_tables(result: Result, folder: Path) -> None:
    count = result.gpu_count
    batches = [
        range(first, min(first + _GPUS_AT_ONCE, count)) for first in range(0, count, _GPUS_AT_ONCE)
    ]
    traffic = result.traffic.stack().rename("bytes").reset_index()
    tables: dict[str, Iterable[pandas.DataFrame]] = {
        **{
            name: [getattr(result, name)]
            for name in ("nodes", "links", "gpus", "collectives", "critical_path")
        },
        "traffic": [traffic[traffic["bytes"] > 0]],
        "spans": map(result.spans, batches),
        "transfers": map(result.transfers_of, batches),
        **{
            f"{kind}_{name}": _ramps(result, kind, name)
            for kind, names in COUNTERS.items()
            for name in names
        },
    }
    for name, parts in tables.items():
        with replacing(folder / f"{name}.csv", ".csv") as draft:
            for index, part in enumerate(parts):
                write_csv(part, draft, append=index > 0)


def _ramps(result: Result, kind: str, name: str) -> Iterator[pandas.DataFrame]:
    table = f"counters/{kind}/{name}/rows"
    for first in range(0, max(1, result.length(table)), _ROWS_AT_ONCE):
        rows = pandas.DataFrame(result.records(table, slice(first, first + _ROWS_AT_ONCE)))
        yield rows.rename(columns={"id": kind, "amount": name})
