"""What a profiler saw on one rank, whatever its file format. Times are nanoseconds."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

Stream: TypeAlias = int | str

LARGEST_TRACE_BYTES = 8 << 30


@dataclass(slots=True)
class Communication:
    op: str  # a collective of ours, or send or recv
    size_bytes: int  # of this rank's input or, if larger and known, output
    gathered: bool  # whether the size of an all-gather counts every rank's part
    group_name: str = ""
    group_size: int | None = None
    ranks: tuple[int, ...] | None = None
    splits: tuple[int, ...] = ()  # of an all-to-all: the relative share of each peer
    peer: int | None = None  # a position in the group


@dataclass(slots=True, eq=False)
class GpuOp:
    """A kernel, copy or memset."""

    name: str
    stream: Stream
    start_ns: int
    end_ns: int
    communication: Communication | None = None
    after: list["GpuOp"] = field(default_factory=list)  # on other streams
    place: int = 0  # in its stream, from 1


@dataclass(slots=True)
class SyncRecord:
    """What the driver says that a call waited for. Older traces have none."""

    stream: Stream | None = None
    event_stream: Stream | None = None
    event_call: int | None = None


@dataclass(slots=True, eq=False)
class HostCall:
    name: str
    thread: int | str
    number: int
    start_ns: int
    end_ns: int
    internal: bool = False  # made by the collective library
    sync: SyncRecord | None = None
    launches: list[GpuOp] = field(default_factory=list)
    waits_for: list[GpuOp] = field(default_factory=list)


@dataclass
class Recording:
    rank: int
    path: Path
    world_size: int
    calls: list[HostCall]  # by start time; only those that launch or synchronise
    steps: dict[int, tuple[int, int]]
    start_ns: int = 0
    clock_error_ns: int = 0
    origin: int = -1  # the rank that was recorded, of which this may be a copy

    def __post_init__(self) -> None:
        self.origin = self.rank if self.origin < 0 else self.origin

    def communication_places(self) -> dict[GpuOp, int]:
        return {op: place for place, op in enumerate(op for op in self.ops if op.communication)}

    @property
    def ops(self) -> list[GpuOp]:
        return [op for call in self.calls for op in call.launches]
