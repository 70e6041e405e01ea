"""The records that the models keep. Rows are numbered within a rank unless a name says `id`."""

from enum import IntEnum, unique

import numpy as np

from eidola_par.engine.calendar import EVENT_HEADER
from eidola_par.engine.state import words

NONE = -1
REPLICA = -2  # the arrival channel of a train that a switch made, and that holds no buffer
FRACTION_BITS = 32  # of a picosecond, in rates and in the time at which a port falls free
UNLIMITED_BYTES = 1 << 62


@unique
class Kind(IntEnum):
    TRAIN = 0  # its first packet is ready at the next node
    CREDIT = 1
    PAUSE = 2  # or its end
    PORT_FREE = 3  # a GPU may send its next train
    LANDED = 4  # the last packet of a transfer has arrived
    SIGNAL = 5
    RELEASE = 6  # more waiters of a flag may wake
    LANE = 7
    START = 8
    MEMORY = 9  # an access may have ended
    PACED = 10  # a connection may send again
    READY = 11  # a paced read may ask for more
    TRANSLATED = 12  # a train's addresses
    COPIED = 13  # a staged train, by the CPU
    PACKET = 14  # a numbered one
    RESENT = 15  # the same, until it has left its GPU
    TRIMMED = 16  # its header, on the way to its target
    LOST = 17  # and on the way back
    ACK = 18
    SLOW_DOWN = 19
    CATCH_UP = 20  # more transfers of a connection may end


class Mark(IntEnum):
    LAST = 1  # of its transfer
    WHOLE = 2  # the only train of its transfer
    REQUEST = 4
    REPLY = 8
    LOGGED = 16
    MULTICAST = 32
    REDUCE = 64


class Inlet(IntEnum):
    """A GPU's own inlets follow the ports'. At one instant, events run in this order."""

    OUTSIDE = 0  # starts, and other GPUs' signals
    SIGNALS = 1
    RELEASES = 2
    MEMORY = 3
    LANES = 4
    PORTS = 5


INLETS_PER_GPU = len(Inlet)


class Watch(IntEnum):
    """What tells a waiting lane of its flag."""

    DEPENDENCY = 0
    SPIN = 1
    MONITOR = 2
    LOG = 3  # the monitor was full, so the scheduler polls for it


def _event() -> np.dtype:
    train = np.dtype(
        [
            *EVENT_HEADER,
            ("span_ps", "i8"),  # from the first packet to the last; a lone packet lands this late
            ("gap_ps", "i4"),  # between the last two, since the last may be short
            ("packets", "i4"),
            ("packet_bytes", "i4"),
            ("last_bytes", "i4"),
            ("origin_id", "i4"),
            ("target_id", "i4"),
            ("flow", "i4"),
            ("serial", "i4"),
            ("flag", "i4"),
            ("kind", "i1"),
            ("marks", "i1"),
            ("channel", "i1"),
            ("arrival_channel", "i1"),  # NONE on the GPU that sends it
        ]
    )
    fields = {name: field[:2] for name, field in (train.fields or {}).items()}
    # Other kinds reuse room that only trains need, so that an event is one cache line.
    fields |= {"size_bytes": fields["span_ps"], "row": fields["serial"], "number": fields["gap_ps"]}
    fields["next"] = fields["sequence"]  # in a queue
    formats, offsets = zip(*fields.values(), strict=True)
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets}, align=True)


EVENT = _event()

# One end of a cable. A port is also the inlet for what arrives there.
PORT = words(
    "free_ps", "free_fraction", "byte_ps", "byte_fraction", "delay_ps", "latency_ps",
    "peer_unit", "peer_inlet",
    "sequence", "node", "sized_payload_bytes", "sized_wire_bytes", "last_packets", "peer_cuts",
    "packets", "wire_bytes",
    "rises", "virtual_channels", "input_bytes", "payload_bytes", "header_bytes", "flit_bytes",
    "output_bytes", "train_packets",
)  # fmt: skip
# No packet in a channel's queue needs less credit than `least_bytes`.
CHANNEL = np.dtype(
    [("credit_bytes", "i8"), ("least_bytes", "i8"), ("first", "i4"), ("last", "i4")], align=True
)

# The train that a port took last, and when a short transfer can next slip past it.
LAST_TRAIN = words(
    "start_ps", "end_ps", "payload_bytes", "busy_ps", "stall_ps", "backlog_ps", "slip_free_ps"
)

NODE = words(
    "id", "first_rule", "last_rule", "salt", "cuts", "spray_step", "first_port", "end_port"
)
KNOWN_ROUTE = np.dtype([(n, "i4") for n in ("inlet", "flow", "target_id", "port")], align=True)
KNOWN_ROUTES = 1 << 13  # few enough to stay in the cache
GPU = words(
    "id", "unit", "sequence", "serial", "draws", "first_slowdown", "end_slowdown",
    "free_shares", "first_queued", "last_queued", "monitored", "end_ps", "end_cause",
    "taken", "taken_ps", "lost_ps", "connections",
)  # fmt: skip
MEMORY = np.dtype(
    [(name, "f8") for name in ("byte_ps", "served_bytes", "inbound_bytes", "lost_ps")]
    + [
        (name, "i8")
        for name in ("latency_ps", "updated_ps", "timer_ps", "requesters", "pollers", "first")
    ],
    align=True,
)  # `byte_ps` is 0 on a GPU without detail
ACCESS = np.dtype(
    [("end_bytes", "f8"), *((n, "i8") for n in ("gpu", "requesters", "lane", "left", "right"))],
    align=True,
)
ADDRESS = words("unit", "inlet")

# The transfers that take turns on one virtual channel of a GPU's port.
SOURCE = words("first", "last", "serving", "busy")
TRANSFER = words(
    "gpu", "next", "target_id", "left_bytes", "flag", "flow", "serial", "marks", "lane", "due_ps",
    "packet_bytes", "train_bytes", "address", "end_bytes",
)  # fmt: skip

# Also a sum in a switch, a connection's entry, or a packet that came early.
FLAG = words(
    "gpu", "flag", "next", "count", "first_waiter", "last_waiter", "woken_ps", "cause",
    "ended", "passed_bytes", "tail_ps", "sender", "receiver", "held",
)  # fmt: skip
LANE = words(
    "alive", "gpu", "order", "pc", "parent", "children", "unsent", "name", "quiet",
    "activity", "label", "since_ps", "needs", "wakes_at", "next_waiter",
    "watch", "polls", "lost_ps", "least_ps", "reads", "writes", "workgroup", "shares", "placed",
    "born_ps", "yields", "sent_ps", "sent_serial",
)  # fmt: skip
THREAD = words("cause", "released_ps", "compute_ps", "host_ps")

# Of a step, or of a call of a collective.
CALL_TIMES = words("first_entry_ps", "last_entry_ps", "last_exit_ps", "exits")

# Each is 0 until it is known.
JOB_TIMES = words("start_ps", "freed_ps", "alone_end_ps")

ACCOUNT = words("total")

RUN = words(
    "channels_per_port", "edge_ps", "limit_ps", "jitter", "line_bytes",
    "poll_ps", "longest_poll_ps", "wake_ps", "wakes_one", "wakes_on_write", "monitor_capacity",
    "log_poll_ps", "overran", "unlogged", "logs_causes", "matrix_rows", "gpus_a_row",
    "end_ps", "settled", "reach_ps", "is_layered", "rewire_ps", "admit_ps",
)  # fmt: skip


def byte_times(bytes_per_s: np.ndarray) -> dict[str, np.ndarray]:
    """Rounded up, so that a time that is really whole comes out whole."""
    rates, rate_of = np.unique(bytes_per_s, return_inverse=True)
    fixed = np.array([-(-(10**12 << FRACTION_BITS) // rate) for rate in rates.tolist()], np.int64)
    return dict(
        zip(
            ("byte_ps", "byte_fraction"), np.divmod(fixed[rate_of], 1 << FRACTION_BITS), strict=True
        )
    )
