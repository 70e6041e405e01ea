"""A result file, opened and checked, with its tables as plain NumPy records."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from eidola_par.errors import InputError
from eidola_par.results import layout
from eidola_par.workload.isa import FIRST_CALL_FLAG


class ResultFile:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise InputError("there is no such result file", self.path)
        with self._reading():
            if not h5py.is_hdf5(self.path):
                raise InputError("this is not an Eidola result: it is not HDF5", self.path)
            self._file = h5py.File(self.path)
            head = self._file.attrs
            if str(head.get("format")) != layout.FORMAT:
                raise InputError("this HDF5 file is not an Eidola result", self.path)
            if (version := head["format_version"]) > layout.VERSION:
                cause = f"this result has format {version}; a newer Eidola is needed to read it"
                raise InputError(cause, self.path)
            if "run" not in self._file:
                raise InputError("this result was never finished", self.path)
            self.status: str = head["status"]
            self.fidelity: str = head["fidelity"]
            self.gpu_count, self.end_ps, self.interval_ps, self.cycle_ps = (
                int(head[name]) for name in ("gpus", "end_ps", "interval_ps", "cycle_ps")
            )
            self.hosts = int(head["hosts"])  # they have the last rows among the GPUs
            self.gpu_count += self.hosts
            self.gpus_a_row = int(head["gpus_a_row"])
            self.has_all_transfers = bool(head["has_all_transfers"])
            self.activities: list[str] = json.loads(head["activities"])
            self.run: dict[str, Any] = {
                name: json.loads(value)
                if name in ("settings", "notes", "wall", "calibration")
                else value
                for name, value in self._file["run"].attrs.items()
            }

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            raise InputError("cannot read this file: Permission denied", self.path) from error
        except (OSError, KeyError, RuntimeError, ValueError) as error:
            raise InputError(f"this result is cut off or damaged ({error})", self.path) from error

    def table_names(self) -> list[str]:
        names: list[str] = []
        with self._reading():
            self._file.visit(names.append)
            return [name for name in names if isinstance(self._file[name], h5py.Dataset)]

    def length(self, name: str) -> int:
        with self._reading():
            return len(self._file[name])

    def records(self, name: str, rows: slice = slice(None)) -> np.ndarray:
        with self._reading():
            return self._file[name][rows]

    def keyed(self, name: str, ids: Any = None) -> np.ndarray:
        """The rows of some links or GPUs, or of all. Only those rows are read."""
        if ids is None:
            return self.records(f"{name}/rows")
        ids, first_row = np.unique(ids), self.records(f"{name}/first_row")
        runs = np.split(ids, np.flatnonzero(np.diff(ids) > 1) + 1) if len(ids) else []
        ranges = [slice(0), *(slice(first_row[run[0]], first_row[run[-1] + 1]) for run in runs)]
        return np.concatenate([self.records(f"{name}/rows", rows) for rows in ranges])

    @cached_property
    def labels(self) -> list[str]:
        return [label.decode(errors="replace") for label in self.records("labels").tolist()]

    @cached_property
    def node_names(self) -> list[str]:
        return [name.decode(errors="replace") for name in self.records("topology/nodes")["name"]]

    @cached_property
    def _link_ends(self) -> np.ndarray:
        return self.records("topology/links")[["source", "target"]]

    def gpu_name(self, gpu: int) -> str:
        return f"GPU {gpu}" if gpu < self.gpu_count - self.hosts else self.node_names[gpu]

    def link_ends(self, link: int) -> dict[str, str]:
        source, target = self._link_ends[link]
        return {"from": self.node_names[source], "to": self.node_names[target]}

    def link_name(self, link: int) -> str:
        return " -> ".join(self.link_ends(link).values())

    @cached_property
    def _flags(self) -> dict[int, tuple[int, int]]:
        return {flag: (label, own) for flag, label, own in self.records("flags").tolist()}

    def is_users_flag(self, flag: int) -> bool:
        return flag in self._flags and bool(self._flags[flag][1])

    def flag_name(self, flag: int) -> str:
        if flag in self._flags:
            return self.labels[self._flags[flag][0]]
        if flag >= FIRST_CALL_FLAG:
            return "the data of a collective"
        return "" if flag < 0 else f"id:{flag}"
