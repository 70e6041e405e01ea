"""Rows that wait on one rank for the result file: in memory, then in closed segments on disk."""

import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

MEMORY_BYTES = 256 << 20


def keys_of(rows: np.ndarray) -> np.ndarray:
    return rows[(rows.dtype.names or ())[0]]


def in_key_order(parts: list[np.ndarray]) -> np.ndarray:
    """Rows of one key keep the order in which they were added."""
    parts = [part for part in parts if len(part)] or parts[:1]
    # NumPy copies records field by field; as plain words they move several times faster.
    words = [part.view(np.int64).reshape(len(part), part.itemsize // 8) for part in parts]
    rows = np.concatenate(words) if len(parts) > 1 else words[0]
    if (rows[1:, 0] < rows[:-1, 0]).any():
        keys = rows[:, 0].astype(np.min_scalar_type(rows[:, 0].max()))  # small keys sort by radix
        rows = rows.take(np.argsort(keys, kind="stable"), axis=0)
    return rows.view(parts[0].dtype).ravel()


class Segment(NamedTuple):
    """Rows of one table, in key order, in a closed file."""

    path: Path
    start_bytes: int
    dtype: np.dtype
    length: int


def open_segments(segments: list[Segment]) -> list[np.ndarray]:
    files = {path: np.memmap(path, np.uint8, "r") for path in {s.path for s in segments}}
    return [np.frombuffer(files[s.path], s.dtype, s.length, s.start_bytes) for s in segments]


class RowStore:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._unsynced: list[Path] = []
        self._fresh: dict[str, list[np.ndarray]] = defaultdict(list)
        self._fresh_bytes = self._files = 0
        self.segments: dict[str, list[Segment]] = defaultdict(list)

    def add(self, table: str, rows: np.ndarray) -> None:
        if len(rows):
            self._fresh[table].append(rows)
            self._fresh_bytes += rows.nbytes
        if self._fresh_bytes > MEMORY_BYTES:
            self.spill(*self._fresh)

    def spill(self, *tables: str) -> None:
        """Moves tables' rows to one new file."""
        path = self._folder / f"{self._name}-{self._files}"
        self._files += 1
        self._unsynced.append(path)
        with open(path, "wb") as file:
            for table in self._fresh.keys() & tables:
                rows = in_key_order(self._fresh.pop(table))
                self.segments[table].append(Segment(path, file.tell(), rows.dtype, len(rows)))
                self._fresh_bytes -= file.write(rows.data)

    def make_durable(self) -> None:
        if self._fresh:
            self.spill(*self._fresh)
        while self._unsynced:
            with open(self._unsynced.pop(), "rb") as file:
                os.fsync(file.fileno())

    def take(self, table: str) -> list[np.ndarray]:
        """All of a table's rows, oldest part first, each part in key order."""
        fresh = self._fresh.pop(table, None)
        return open_segments(self.segments[table]) + ([in_key_order(fresh)] if fresh else [])
