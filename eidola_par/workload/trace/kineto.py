"""PyTorch profiler (Kineto) traces: a file for each rank, or all ranks merged into one."""

import bisect
import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec

from eidola_par.cache import parsed_once
from eidola_par.config.files import read_bytes
from eidola_par.errors import InputError
from eidola_par.workload.trace.recording import (
    LARGEST_TRACE_BYTES,
    Communication,
    GpuOp,
    HostCall,
    Recording,
    SyncRecord,
)

_HOST_CATEGORIES = {"cuda_runtime", "cuda_driver", "Runtime"}
_GPU_CATEGORIES = {"kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset"}
_SYNCHRONISING = re.compile(r"Synchronize|StreamWaitEvent|EventRecord|Free$|FreeHost|HostFree")
_COLLECTIVE_KERNEL = re.compile(r"(void )?(nccl|rccl|msccl)", re.IGNORECASE)
_OPS = {
    "allreduce": "all_reduce", "barrier": "all_reduce", "allgather": "all_gather",
    "reducescatter": "reduce_scatter", "alltoall": "alltoall", "broadcast": "broadcast",
    "reduce": "reduce", "send": "send", "recv": "recv",
}  # fmt: skip
_WIDTHS_BYTES = {
    "double": 8, "long": 8, "longint": 8, "float": 4, "int": 4, "half": 2, "bfloat16": 2,
    "short": 2, "shortint": 2, "byte": 1, "char": 1, "signedchar": 1, "unsignedchar": 1, "bool": 1,
    "complexfloat": 8, "complexdouble": 16,
}  # fmt: skip


class _Event(msgspec.Struct, gc=False):
    ph: str = ""
    cat: str = ""
    name: str = ""
    tid: int | str = 0
    ts: int | float = 0
    dur: int | float = 0
    args: msgspec.Raw = msgspec.Raw(b"{}")


class _Arguments(msgspec.Struct, gc=False):
    rank: int | None = None
    correlation: int = -1
    stream: int | str | None = None
    wait_on_stream: int | None = None
    event_call: int | None = msgspec.field(default=None, name="wait_on_cuda_event_record_corr_id")
    collective: str | None = msgspec.field(default=None, name="Collective name")
    elements_in: int = msgspec.field(default=0, name="In msg nelems")
    elements_out: int = msgspec.field(default=0, name="Out msg nelems")
    dtype: str = ""
    group_size: int | None = msgspec.field(default=None, name="Group size")
    group_name: str | int = msgspec.field(default="", name="Process Group Name")
    group_ranks: str | list[int] = msgspec.field(default="", name="Process Group Ranks")
    splits: str | list[int] = msgspec.field(default="", name="In split size")
    source: int | None = msgspec.field(default=None, name="Src Rank")
    target: int | None = msgspec.field(default=None, name="Dst Rank")
    dimensions: list[Any] | None = msgspec.field(default=None, name="Input Dims")
    types: list[str] | None = msgspec.field(default=None, name="Input type")


class _Job(msgspec.Struct):
    rank: int | None = None
    world_size: int = 1


class _File(msgspec.Struct, rename="camel"):
    trace_events: list[_Event]
    distributed_info: _Job = msgspec.field(default_factory=_Job)
    base_time_nanoseconds: int = 0


def read_traces(path: Path) -> list[Recording]:
    """Every rank in a file or a folder."""
    if not path.is_dir():
        return parsed_once(_read_file, path, True)
    files = sorted(
        file
        for file in path.iterdir()
        if file.name.lower().endswith((".json", ".json.gz")) and not file.name.startswith(".")
    )
    if not files:
        raise InputError("this folder has no .json, .json.gz or .et trace", path)
    return [
        recording for file in files for recording in parsed_once(_read_file, file, len(files) == 1)
    ]


def _read_file(path: Path, alone: bool) -> list[Recording]:
    data = read_bytes(path, LARGEST_TRACE_BYTES).removeprefix(b"\xef\xbb\xbf")
    decode_arguments = msgspec.json.Decoder(_Arguments, strict=False).decode
    ranks: dict[int | None, _Rank] = defaultdict(lambda: _Rank(path))
    try:
        file = msgspec.json.decode(data, type=_File, strict=False)
        for event in file.trace_events:
            if event.ph == "X" and (kind := _kind_of(event)):
                arguments = decode_arguments(event.args)
                rank = file.distributed_info.rank if arguments.rank is None else arguments.rank
                start_ns = file.base_time_nanoseconds + _nanoseconds(event.ts)
                end_ns = start_ns + max(0, _nanoseconds(event.dur))
                ranks[rank].events[kind].append((start_ns, end_ns, event, arguments))
    except msgspec.ValidationError as error:
        raise InputError(f"not a PyTorch profiler trace: {error}", path) from error
    except (ValueError, OverflowError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"the file is cut off or damaged ({error})", path) from error
    if not ranks:
        raise InputError("this trace has no GPU activity; profile with CUDA activities on", path)
    if None in ranks and not (alone and len(ranks) == 1):
        raise InputError("this trace does not say its rank (distributedInfo.rank)", path)
    world_size = file.distributed_info.world_size
    return [events.recording(rank or 0, world_size) for rank, events in ranks.items()]


def _kind_of(event: _Event) -> str | None:
    if event.cat in _HOST_CATEGORIES:
        return "host"
    if event.cat in _GPU_CATEGORIES:
        return "gpu"
    if event.cat == "cuda_sync":
        return "sync"
    if event.name.startswith(("nccl:", "ProfilerStep#")) and event.cat != "gpu_user_annotation":
        return "annotation" if event.name.startswith("nccl:") else "step"
    return None


def _nanoseconds(microseconds: int | float) -> int:
    whole = math.floor(microseconds)  # a double cannot hold a Unix time to the nanosecond
    return whole * 1000 + round((microseconds - whole) * 1000)


class _Rank:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.events: dict[str, list[tuple[int, int, _Event, _Arguments]]] = defaultdict(list)

    def recording(self, rank: int, world_size: int) -> Recording:
        for events in self.events.values():
            events.sort(key=lambda event: (event[0], event[3].correlation))
        self.annotations: dict[int | str, list[tuple[int, int, _Event, _Arguments]]] = {}
        for annotation in self.events["annotation"]:
            self.annotations.setdefault(annotation[2].tid, []).append(annotation)
        calls = [
            HostCall(event.name, event.tid, arguments.correlation, start_ns, end_ns)
            for start_ns, end_ns, event, arguments in self.events["host"]
        ]
        numbered = {call.number: call for call in calls if call.number >= 0}
        for start_ns, end_ns, event, arguments in self.events["gpu"]:
            if (call := numbered.get(arguments.correlation)) is None:
                calls.append(call := HostCall("unrecorded launch", 0, -1, start_ns, start_ns))
            stream = event.tid if arguments.stream is None else arguments.stream
            op = GpuOp(event.name, stream, start_ns, end_ns)
            if arguments.collective or _COLLECTIVE_KERNEL.match(event.name):
                op.communication = self._communication(rank, event, arguments, call)
            call.launches.append(op)
        for _, _, _, arguments in self.events["sync"]:
            if call := numbered.get(arguments.correlation):
                call.sync = SyncRecord(
                    arguments.stream, arguments.wait_on_stream, arguments.event_call
                )
        calls = [call for call in calls if call.launches or _SYNCHRONISING.search(call.name)]
        calls.sort(key=lambda call: (call.start_ns, call.number))
        for call in calls:
            call.internal = self._annotation_around(call) is not None
        steps = {
            int(number): (start_ns, end_ns)
            for start_ns, end_ns, event, _ in self.events["step"]
            if (number := event.name.partition("#")[2]).isdecimal()
        }
        return Recording(rank, self.path, world_size, calls, steps)

    def _annotation_around(self, call: HostCall) -> tuple[int, int, _Event, _Arguments] | None:
        annotations = self.annotations.get(call.thread, [])
        index = bisect.bisect_right(annotations, call.start_ns, key=lambda event: event[0]) - 1
        inside = index >= 0 and call.start_ns <= annotations[index][1]
        return annotations[index] if inside else None

    def _communication(
        self, rank: int, kernel: _Event, arguments: _Arguments, call: HostCall
    ) -> Communication:
        def fault(cause: str) -> InputError:
            place = f"rank {rank}, kernel {kernel.name:.40} at ts {kernel.ts}"
            return InputError(f"{place}: {cause}", self.path)

        annotation = self._annotation_around(call)
        if arguments.collective:
            name, dtype = arguments.collective, arguments.dtype
            gathers = "gather" in name.lower() or "recv" in name.lower()
            elements = max(arguments.elements_in, arguments.elements_out * gathers)
        elif annotation and annotation[3].dimensions and annotation[3].types:
            name, dtype = annotation[2].name.removeprefix("nccl:"), annotation[3].types[0]
            shape = annotation[3].dimensions[0]
            if not isinstance(shape, list) or not all(isinstance(size, int) for size in shape):
                raise fault(f"its size is unknown: cannot read the shape {shape}")
            elements = math.prod(shape)
        else:
            raise fault("its size is unknown; profile with record_shapes=True")
        plain_name = re.sub(r"[^a-z]", "", name.lower())
        op = next((op for stem, op in _OPS.items() if plain_name.startswith(stem)), None)
        if op is None:
            raise fault(f"the collective {name!r} is not simulated")
        plain_type = dtype.lower().removeprefix("c10::").replace(" ", "")
        width_bytes = 1 if plain_type.startswith("float8") else _WIDTHS_BYTES.get(plain_type)
        if width_bytes is None:
            raise fault(f"its size is unknown: cannot tell the width of the type {dtype!r}")
        # PyTorch shortens long lists with "...".
        ranks = tuple(map(int, re.findall(r"\d{1,9}", str(arguments.group_ranks))))
        splits = tuple(map(int, re.findall(r"\d{1,15}", str(arguments.splits))))
        return Communication(
            op, max(0, elements) * width_bytes, bool(arguments.collective),
            str(arguments.group_name), arguments.group_size,
            ranks if len(ranks) == arguments.group_size else None,
            splits if len(splits) == arguments.group_size and any(splits) else (),
            arguments.target if op == "send" else arguments.source,
        )  # fmt: skip
