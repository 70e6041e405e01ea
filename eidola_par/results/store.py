"""Rows that wait on one rank for the result file: in memory, then in closed segments on disk."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from eidola_par.errors import RunError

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


class RowStore:
    def __init__(self, folder: Path, rank: int) -> None:
        self._folder, self._rank = folder, rank
        self._fresh: dict[str, list[np.ndarray]] = defaultdict(list)
        self._segments: dict[str, list[np.ndarray]] = defaultdict(list)
        self._fresh_bytes = self._files = 0

    def add(self, table: str, rows: np.ndarray) -> None:
        self._fresh[table].append(rows)
        self._fresh_bytes += rows.nbytes
        if self._fresh_bytes > MEMORY_BYTES:
            self._spill()

    def _spill(self) -> None:
        """One file for all tables, since a mapped file stays open."""
        path = self._folder / f"rank{self._rank}-{self._files}.segment"
        places = []
        try:
            with open(path, "wb") as file:
                while self._fresh:
                    table, parts = self._fresh.popitem()
                    rows = in_key_order(parts)
                    places.append((table, rows.dtype, file.tell(), file.write(rows.data)))
        except OSError as error:
            raise RunError(f"{path}: cannot write: {error.strerror}") from error
        mapped = np.memmap(path, np.uint8, "r")
        for table, dtype, start, size_bytes in places:
            self._segments[table].append(np.asarray(mapped[start : start + size_bytes]).view(dtype))
        self._fresh_bytes, self._files = 0, self._files + 1

    def parts(self, table: str) -> list[np.ndarray]:
        """A table's rows so far, oldest part first, each part in key order."""
        if fresh := self._fresh.pop(table, None):
            self._segments[table].append(in_key_order(fresh))
        return self._segments[table]
