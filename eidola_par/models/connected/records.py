"""The records of connected fabrics."""

from enum import IntEnum, unique

import numpy as np

from eidola_par.engine.state import words

# A port is held by taking this much of its credit: while it sends, is paused, or is dark.
HOLD_BYTES = 1 << 60


@unique
class Signal(IntEnum):
    """A numbered packet's use of the marks that only trains need."""

    ACKNOWLEDGE = 2  # at once
    CONGESTED = 32
    DETOURING = 64


@unique
class Key(IntEnum):
    """What a GPU keeps among its flags, by the top bits of the key."""

    SENDER = 1 << 60
    RECEIVER = 2 << 60
    EARLY = 3 << 60


# Beside each port. It `is_clocked` if it commits a packet only once the last has left.
GATE = words(
    "protocol", "connects", "is_clocked", "faces_gpu", "channels", "waiting", "first_state",
    "end_state", "pause_bytes", "resume_bytes", "is_circuit", "circuits",
)  # fmt: skip
# Beside each virtual channel: of its input buffer, and of its output.
PAUSE = words("held_bytes", "is_pausing", "paused_ps")
PORT_STATE = words("from_ps", "byte_ps", "byte_fraction", "is_down")

# A sender `is_due` while it waits for its turn on a port, or for a timer.
SENDER = np.dtype(
    words(
        "gpu", "number", "target_id", "flow", "protocol", "first", "last", "first_lost", "last_lost",
        "next", "is_due", "packets", "sent_ps", "ready_ps", "alpha_ps", "raised_ps", "raises",
        "sent_bytes", "acked_bytes", "asked", "probe_bytes", "probe_ps", "probe_acked_bytes",
        "least_trip_ps", "marks", "trims",
    ).descr
    + [(name, "f8") for name in ("line_rate", "rate", "goal_rate", "alpha", "window_bytes")],
    align=True,
)  # fmt: skip
RECEIVER = words("gpu", "number", "expected", "early", "received_bytes", "acked_bytes", "notice_ps")
