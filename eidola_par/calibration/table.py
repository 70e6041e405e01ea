"""The nccl-tests table of a simulated machine."""

import re
from typing import Any

from eidola_par.calibration.timing import Benchmark, time_collective
from eidola_par.config.units import LARGEST_BYTES, parse_size_bytes
from eidola_par.errors import InputError


def parse_nccl_size(text: object, option: str) -> int:
    """nccl-tests reads 8G as 2^33."""
    try:
        return parse_size_bytes(re.sub(r"(?i)([\d.]\s*[kmgt])$", r"\1iB", str(text).strip()))
    except ValueError as error:
        raise InputError(f"{option}: {error}") from None


def sweep_sizes(
    benchmark: Benchmark, begin: object, end: object, factor: int, say: Any
) -> list[dict[str, Any]]:
    first_bytes, last_bytes = parse_nccl_size(begin, "-b"), parse_nccl_size(end, "-e")
    if not 0 < first_bytes <= last_bytes or factor < 2:
        raise InputError("-b must be from 1 to -e, and -f at least 2")
    rows = []
    while first_bytes <= min(last_bytes, LARGEST_BYTES):
        size_bytes = benchmark.moved_bytes(first_bytes)
        timing = time_collective(benchmark, size_bytes, say=say)
        algorithm_gbs = size_bytes / timing.time_us / 1000
        rows.append({
            "bytes": size_bytes, "time_us": timing.time_us, "algbw_gbs": algorithm_gbs,
            "busbw_gbs": algorithm_gbs * benchmark.bus_factor, "algorithm": timing.algorithm,
            "protocol": timing.protocol,
        })  # fmt: skip
        first_bytes *= factor
    return rows
