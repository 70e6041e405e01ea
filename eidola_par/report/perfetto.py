"""A result in the Trace Event format, which ui.perfetto.dev opens."""

import gzip
import heapq
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from eidola_par.report.findings import GPU_PARTS, largest
from eidola_par.report.groups import binned
from eidola_par.results.layout import PARTS
from eidola_par.results.reader import Result

_MOST_COUNTER_LINKS = 128
_MOST_COUNTER_BINS = 2000
_GPUS_AT_ONCE = 64

Event = dict[str, Any]


def write_perfetto(result: Result, path: Path, zipped: bool) -> None:
    events = _Tracks(result).events()
    with gzip.open(path, "wb", 1) if zipped else open(path, "wb") as file:
        separator = b'{"displayTimeUnit":"ns","traceEvents":['
        while batch := list(itertools.islice(events, 10_000)):
            file.write(separator + msgspec.json.encode(batch)[1:-1])
            separator = b",\n"
        file.write(b"]}\n")


def _ns(time_ps: int) -> int:
    return (time_ps + 500) // 1000


class _Tracks:
    """A process for each GPU, one for the links and one for the critical path."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.threads: dict[tuple[int, str], int] = {}
        self.links_pid, self.path_pid = result.gpu_count + 1, result.gpu_count + 2

    def events(self) -> Iterator[Event]:
        result = self.result
        for first in range(0, result.gpu_count, _GPUS_AT_ONCE):
            gpus = range(first, min(first + _GPUS_AT_ONCE, result.gpu_count))
            yield from self._spans(gpus)
            yield from self._transfers(gpus)
            yield from self._counters(
                "flag_reads", gpus, 1e6, lambda gpu: (gpu + 1, "flag reads / us")
            )
        yield from self._path()
        for name, scale, what in (("busy_ps", 100, "use, %"), ("queued_byte_ns", 1000, "queue, B")):
            links = largest(result.links[name].to_numpy(), _MOST_COUNTER_LINKS)
            yield from self._counters(
                name,
                links,
                scale,
                lambda i, what=what: (self.links_pid, f"{result.link_name(i)} ({i}) {what}"),
            )
        names = [*map(result.gpu_name, range(result.gpu_count)), "links", "critical path"]
        for pid, name in enumerate(names, 1):
            yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
        for (pid, name), tid in self.threads.items():
            yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}

    def _slice(
        self, pid: int, track: str, name: str, start_ps: int, end_ps: int, **args: Any
    ) -> Event:
        # Perfetto keeps nanoseconds; rounding both ends keeps neighbours from overlapping.
        tid = self.threads.setdefault((pid, track), self.path_pid + 1 + len(self.threads))
        return {
            "ph": "X", "pid": pid, "tid": tid, "name": name, "ts": _ns(start_ps) / 1000,
            "dur": (_ns(end_ps) - _ns(start_ps)) / 1000, "args": args,
        }  # fmt: skip

    def _spans(self, gpus: range) -> Iterator[Event]:
        spans = self.result.spans(gpus).sort_values("start_ps", kind="stable")
        spans["track"] = spans["lane"].astype(str).where(spans["activity"] != "step", "steps")
        for (gpu, track), own in spans.groupby(["gpu", "track"]):
            for row, span in zip(
                _rows(own["start_ps"], own["end_ps"]), own.itertuples(), strict=True
            ):
                name = f"wait for {span.name}" if span.activity == "wait" else span.name
                details = {"workgroup": span.workgroup} if span.workgroup >= 0 else {}
                event = self._slice(
                    gpu + 1, f"{track} {row}", name, span.start_ps, span.end_ps, **details
                )
                yield event | {"cat": span.activity}

    def _transfers(self, gpus: range) -> Iterator[Event]:
        """A slice for the time in flight, and an arrow from its start to its arrival."""
        transfers = (
            self.result.transfers_of(gpus)
            .dropna(subset="arrived_ps")
            .rename(columns={"from": "source"})
        )
        issuers = transfers["to"].where(transfers["is_read"], transfers["source"])
        for gpu, own in transfers.groupby(issuers):
            for row, sent in zip(
                _rows(own["issued_ps"], own["arrived_ps"]), own.itertuples(), strict=True
            ):
                name = f"read from GPU {sent.source}" if sent.is_read else f"write to GPU {sent.to}"
                times_ps = (sent.issued_ps, int(sent.arrived_ps))
                flight = self._slice(
                    gpu + 1, f"transfers {row}", name, *times_ps, bytes=sent.bytes, flag=sent.flag
                )
                arrival = self._slice(
                    sent.to + 1, "arrivals", f"from GPU {sent.source}", times_ps[1], times_ps[1]
                )
                arrow = {"cat": "transfer", "name": "transfer", "id": f"{gpu:x}{sent.serial:08x}"}
                for event, phase in ((flight, {"ph": "s"}), (arrival, {"ph": "f", "bp": "e"})):
                    yield event
                    yield arrow | phase | {key: event[key] for key in ("pid", "tid", "ts")}

    def _path(self) -> Iterator[Event]:
        for row in self.result.critical_path.to_dict("records"):
            own = {f"{part}_us": row[f"{part}_ps"] / 1e6 for part in PARTS}
            stretches = (
                (f"GPU {row['gpu']}", row["start_ps"], row["issued_ps"], True),
                (f"GPU {row['gpu']} -> GPU {row['peer']}", row["issued_ps"], row["end_ps"], False),
            )
            for name, start_ps, end_ps, on_gpu in stretches:
                parts = {key: us for key, us in own.items() if (key[:-3] in GPU_PARTS) == on_gpu}
                if end_ps > start_ps:
                    yield self._slice(
                        self.path_pid, "critical path", name, start_ps, end_ps, **parts
                    )

    def _counters(self, counter: str, ids: Any, scale: float, track_of: Any) -> Iterator[Event]:
        rates = binned(self.result, counter, list(ids), most_bins=_MOST_COUNTER_BINS)
        times_us = np.divide(rates.attrs["edges_ps"], 1e6)
        for owner, column in zip(rates.columns.tolist(), rates.to_numpy().T, strict=True):
            values, (pid, name) = np.r_[scale * column, 0].round(3), track_of(owner)
            changes = np.flatnonzero(np.diff(values, prepend=0))
            for time_us, value in zip(
                times_us[changes].tolist(), values[changes].tolist(), strict=True
            ):
                yield {"ph": "C", "pid": pid, "name": name, "ts": time_us, "args": {"value": value}}


def _rows(starts_ps: Any, ends_ps: Any) -> Iterator[int]:
    """Slices of one track may not overlap, so each takes the lowest row that is free."""
    busy: list[tuple[int, int]] = []
    free: list[int] = []
    for start_ps, end_ps in zip(starts_ps, ends_ps, strict=True):
        while busy and busy[0][0] <= start_ps:
            heapq.heappush(free, heapq.heappop(busy)[1])
        row = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (end_ps, row))
        yield row
