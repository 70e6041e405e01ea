"""What each GPU sent, as a profile that can be replayed."""

import csv
from pathlib import Path

import numpy as np

from eidola_par.errors import InputError
from eidola_par.report.spreadsheet import FORMULA_STARTS
from eidola_par.results.file import ResultFile

_GPUS_AT_ONCE = 64


def write_profile(result: ResultFile, path: Path) -> None:
    if not result.has_all_transfers:
        cause = "some transfers were not kept; run with output.detail, and with no nvls collective"
        raise InputError(cause, result.path)

    def flag_text(flag: int) -> str:
        name = result.flag_name(flag) if result.is_users_flag(flag) else f"id:{flag}"
        return "" if flag < 0 else f"id:{flag}" if name.startswith(FORMULA_STARTS) else name

    with open(path, "w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(("gpu", "time_ns", "op", "peer", "bytes", "flag", "tag", "pace_ps"))
        for first in range(0, result.gpu_count, _GPUS_AT_ONCE):
            gpus = np.arange(first, min(first + _GPUS_AT_ONCE, result.gpu_count))
            rows = result.keyed("transfers", gpus)
            rows["flag"][rows["is_read"] > 0] = -1
            flags = {flag: flag_text(flag) for flag in np.unique(rows["flag"]).tolist()}
            columns = rows[
                ["gpu", "issued_ps", "is_read", "peer", "bytes", "flag", "tag", "pace_ps"]
            ]
            table.writerows(
                (gpu, f"{ps // 1000}.{ps % 1000:03}0", ("write", "read")[is_read], peer, size,
                 flags[flag], tag, pace_ps)
                for gpu, ps, is_read, peer, size, flag, tag, pace_ps in columns.tolist()
            )  # fmt: skip
