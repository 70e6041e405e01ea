"""Writes the one result file: collectively with parallel HDF5, otherwise through rank 0."""

import bisect
import io
import itertools
import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from eidola_par.engine.ranks import Ranks
from eidola_par.results.store import in_key_order, keys_of

_CHUNK_BYTES = 1 << 19
_CACHE_BYTES = 2 * _CHUNK_BYTES  # rows are written in order; HDF5 2 would keep 8 MiB of them
SLAB_BYTES = 1 << 21  # what one rank writes at a time
_SMALL_BYTES = 1 << 12  # not worth compressing


def has_parallel_hdf5() -> bool:
    return bool(h5py.get_config().mpi)


class _PatientFile(io.FileIO):
    """Keeps a failed write from HDF5, which cannot close a file after one, and crashes on exit."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size_bytes = len(rest)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return size_bytes

    def truncate(self, size_bytes: int | None = None) -> int:
        try:
            return super().truncate(size_bytes)
        except OSError as error:
            self.failure = self.failure or error
            return size_bytes or 0


class Writer:
    """Every rank calls every method, with the same names and in the same order."""

    def __init__(self, path: Path, ranks: Ranks, parallel: bool) -> None:
        self.ranks, self.parallel = ranks, parallel
        self.file: Any = None
        self._raw: _PatientFile | None = None
        if parallel:
            self.file = h5py.File(path, "w", driver="mpio", comm=ranks.comm)
        elif ranks.rank == 0:
            self._raw = _PatientFile(path, "w+")
            self.file = h5py.File(self._raw, "w", rdcc_nbytes=_CACHE_BYTES)

    def attributes(self, group: str, **values: Any) -> None:
        """Numbers and strings as they are; anything else as JSON."""
        if self.file is not None:
            for name, value in values.items():
                plain = isinstance(value, str | int | float)
                text = value if plain else json.dumps(value, default=str)
                self.file.require_group(group).attrs[name] = text

    def whole(self, name: str, rows: np.ndarray) -> None:
        """A table that every rank has in full."""
        dataset = self._create(name, len(rows), rows.dtype)
        if len(rows):
            self._write(dataset, 0, rows if self.ranks.rank == 0 else rows[:0])

    def keyed(self, name: str, dtype: np.dtype, parts: list[np.ndarray], keys: int) -> None:
        """A table whose keys are spread over the ranks. `first_row` finds each key's rows."""
        parts = parts or [np.zeros(0, dtype)]
        counts = self.ranks.combine(
            np.sum([np.bincount(keys_of(part), minlength=keys) for part in parts], axis=0)
        )
        first_row = np.r_[0, counts.cumsum()]
        self.whole(f"{name}/first_row", first_row)
        total = int(first_row[-1])
        dataset = self._create(f"{name}/rows", total, dtype)
        if total == 0:
            return
        writers = self.ranks.size if self.parallel else 1
        slabs = writers * -(-total * dtype.itemsize // (SLAB_BYTES * writers))
        cuts = np.searchsorted(first_row, np.linspace(0, total, slabs + 1)).tolist()
        for slab in range(0, slabs, writers):
            bounds = itertools.pairwise(cuts[slab : slab + writers + 1])
            outgoing: list[Any] = [
                in_key_order([_between(p, *keys) for p in parts]) for keys in bounds
            ]
            outgoing += [None] * (self.ranks.size - writers)
            rows = in_key_order(
                [parts[0][:0], *(p for p in self.ranks.deal(outgoing) if p is not None)]
            )
            self._write(dataset, first_row[cuts[slab + min(self.ranks.rank, writers - 1)]], rows)

    def close(self) -> None:
        if self.file is not None:
            self.file.close()
        if self._raw:
            self._raw.close()
            if self._raw.failure:
                raise self._raw.failure

    def _create(self, name: str, rows: int, dtype: np.dtype) -> Any:
        if self.file is None:
            return None
        if self._raw and self._raw.failure:
            self.close()
        if rows * dtype.itemsize < _SMALL_BYTES:
            return self.file.create_dataset(name, (rows,), dtype)
        chunk = (max(1, min(rows, _CHUNK_BYTES // dtype.itemsize)),)
        return self.file.create_dataset(
            name, (rows,), dtype, chunks=chunk, shuffle=True, compression=1
        )

    def _write(self, dataset: Any, first: int, rows: np.ndarray) -> None:
        if not self.parallel:
            if dataset is not None and len(rows):
                dataset[first : first + len(rows)] = rows
            return
        # h5py skips the call for a rank with no rows, and the others then wait for ever.
        in_file, in_memory = dataset.id.get_space(), h5py.h5s.create_simple(rows.shape)
        if len(rows):
            in_file.select_hyperslab((first,), rows.shape)
        else:
            in_file.select_none()
            in_memory.select_none()
        transfer = h5py.h5p.create(h5py.h5p.DATASET_XFER)
        transfer.set_dxpl_mpio(h5py.h5fd.MPIO_COLLECTIVE)
        dataset.id.write(in_memory, in_file, np.ascontiguousarray(rows), dxpl=transfer)


def _between(rows: np.ndarray, first_key: int, end_key: int) -> np.ndarray:
    keys = keys_of(rows)  # np.searchsorted would copy this column of a mapped file
    return rows[bisect.bisect_left(keys, first_key) : bisect.bisect_left(keys, end_key)]
