"""Measured kernel times from rocprofv3 (CSV or JSON) and Nsight Systems (SQLite)."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from eidola_par.config.files import read_bytes
from eidola_par.config.tables import Table, column_name
from eidola_par.errors import InputError

_LARGEST_BYTES = 8 << 30
_COLLECTIVE = re.compile(r"(void )?(nccl|rccl|msccl)", re.IGNORECASE)
_TIME_COLUMNS = (("start_timestamp", "end_timestamp"), ("beginns", "endns"))

Launch = tuple[str, Hashable, int]  # name, grid and nanoseconds


def read_ratios(path: Path, name_part: str | None) -> np.ndarray:
    """Each launch's time over the mean for its kernel and grid.

    Collectives are left out, since they mostly wait for other GPUs.
    """
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    read = {".json": _rocprof_json, ".sqlite": _nsight, ".db": _nsight}.get(kind, _rocprof_csv)
    times: dict[Hashable, list[int]] = defaultdict(list)
    for name, grid, time_ns in read(path):
        wanted = name_part.lower() in name.lower() if name_part else not _COLLECTIVE.match(name)
        if wanted and time_ns > 0:
            times[name, grid].append(time_ns)
    ratios = [np.array(own) / np.mean(own) for own in times.values() if len(own) > 1]
    if not ratios:
        named = f" with {name_part!r} in its name" if name_part else ""
        raise InputError(f"no kernel{named} ran twice on the same grid", path)
    return np.concatenate(ratios)


def _rocprof_csv(path: Path) -> Iterator[Launch]:
    def time_columns(cells: list[str]) -> tuple[str, str] | None:
        names = set(map(column_name, cells))
        has_kernels = names & {"kernel_name", "kernelname"}
        return next((pair for pair in _TIME_COLUMNS if has_kernels and names >= set(pair)), None)

    expected = "header with Kernel_Name, Start_Timestamp and End_Timestamp"
    table = Table(path, lambda cells: time_columns(cells) is not None, expected)
    header = [column_name(cell).replace("kernelname", "kernel_name") for cell in table.first_row]
    times = time_columns(table.first_row) or ()
    for cells in table.later_rows():
        if len(cells) < len(header):
            raise table.fault(f"only {len(cells)} cells; is the file cut off?")
        row = dict(zip(header, cells, strict=False))
        start_ns, end_ns = (table.whole(row[name], name, 1 << 63) for name in times)
        grid = tuple(value for name, value in row.items() if name.startswith(("grid", "grd")))
        yield row["kernel_name"], grid, end_ns - start_ns


def _rocprof_json(path: Path) -> Iterator[Launch]:
    import msgspec

    try:
        for process in msgspec.json.decode(read_bytes(path, _LARGEST_BYTES))[
            "rocprofiler-sdk-tool"
        ]:
            names = {s["kernel_id"]: s["formatted_kernel_name"] for s in process["kernel_symbols"]}
            for launch in process["buffer_records"]["kernel_dispatch"]:
                info = launch["dispatch_info"]
                time_ns = launch["end_timestamp"] - launch["start_timestamp"]
                yield names[info["kernel_id"]], tuple(info["grid_size"].values()), time_ns
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"the file is cut off or damaged ({error})", path) from error
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"not a rocprofv3 result ({error!r})", path) from error


def _nsight(path: Path) -> Iterator[Launch]:
    import sqlite3

    query = (
        "SELECT value, gridX, gridY, gridZ, end - start FROM CUPTI_ACTIVITY_KIND_KERNEL "
        "JOIN StringIds ON id = demangledName ORDER BY start"
    )
    try:
        with closing(
            sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)
        ) as file:
            for name, *grid, time_ns in file.execute(query):
                yield str(name), tuple(grid), time_ns
    except sqlite3.Error as error:
        raise InputError(f"not an Nsight Systems export with kernels ({error})", path) from error
