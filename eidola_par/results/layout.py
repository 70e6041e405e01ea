"""The tables of a result file. docs/results.md describes them; raise the version with a change."""

from enum import IntEnum

import numpy as np

FORMAT = "eidola-result"
VERSION = 1


def _words(*names: str) -> np.dtype:
    return np.dtype([(name, "i8") for name in names], align=True)


class LinkCounter(IntEnum):
    PAYLOAD_BYTES = 0
    BUSY_PS = 1
    QUEUED_BYTE_NS = 2
    STALL_PS = 3


class GpuCounter(IntEnum):
    COMPUTE_PS = 0
    HOST_PS = 1
    WAIT_PS = 2
    COLLECTIVE_PS = 3
    WRITTEN_BYTES = 4
    SERVED_BYTES = 5
    RECEIVED_BYTES = 6
    READ_BYTES = 7
    FLAG_READS = 8
    DATA_READS = 9
    DATA_WRITES = 10


class LinkControl(IntEnum):
    PAUSE_PS = 0
    MARKED_PACKETS = 1
    LOST_PACKETS = 2


class GpuControl(IntEnum):
    RESENT_BYTES = 0
    RATE_CUTS = 1
    ALLOWED_BYTES = 2
    TLB_HITS = 3
    TLB_MISSES = 4
    TRANSLATION_PS = 5
    CACHE_HITS = 6
    CACHE_MISSES = 7
    STAGED_BYTES = 8
    COPY_PS = 9


COUNTERS = {
    "link": [counter.name.lower() for counter in (*LinkCounter, *LinkControl)],
    "gpu": [counter.name.lower() for counter in (*GpuCounter, *GpuControl)],
}

# The first field of each is its key: the link or GPU that owns the row. Files are in key order.
RAMP = _words("id", "start_ps", "end_ps", "amount")
SPAN = _words("gpu", "lane", "workgroup", "activity", "label", "start_ps", "end_ps")
TRANSFER = _words(
    "gpu", "serial", "peer", "bytes", "flag", "tag", "is_read", "issued_ps", "pace_ps"
)
ARRIVAL = _words("gpu", "issuer", "serial", "arrived_ps")
BLOCKED = _words(
    "gpu", "lane", "workgroup", "activity", "flag", "has", "needs", "since_ps", "holds_slot"
)

STRANDED = _words("gpu", "peer", "bytes")
JOB = _words("submitted_ps", "start_ps", "end_ps", "alone_end_ps")
JOB_GPU = _words("job", "gpu")
LOGS = {"spans": SPAN, "transfers": TRANSFER, "arrivals": ARRIVAL}

PARTS = ("host", "compute", "serialisation", "propagation", "queueing", "synchronisation")
PATH = _words(
    "start_ps", "issued_ps", "end_ps", "gpu", "peer", "bytes", "slowest_link", "busiest_link",
    *(f"{part}_ps" for part in PARTS),
)  # fmt: skip


class Effect(IntEnum):
    WRITE = 0
    READ = 1
    SIGNAL = 2
    END = 3


# What the critical path is found from; it is not kept. A cause is a GPU and a serial number.
CAUSE = _words(
    "gpu", "cause", "released_ps", "issued_ps", "compute_ps", "host_ps", "peer_and_tag",
    "bytes_and_effect", "copy_ps", "step_ps",
)  # fmt: skip
ID_BITS = 32
NO_CAUSE = -1

MOST_MATRIX_ROWS = 512  # of the traffic matrix; beyond, a row stands for several GPUs


def dtype_of(table: str) -> np.dtype:
    """Of a table that ranks add rows to."""
    return (LOGS | {"blocked": BLOCKED, "causes": CAUSE}).get(table, RAMP)
