"""Where a result goes. It is built aside and takes its name only when it is whole."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from eidola_par.errors import InputError

_HDF5_SIGNATURE = b"\x89HDF"


@dataclass
class Destination:
    path: Path
    scratch: Path

    @classmethod
    def reserve(cls, path: Path) -> "Destination":
        """Refuses, before the run, a place that the result could not be moved to."""
        path = Path(os.path.realpath(path)) if path.is_symlink() else path
        try:
            if path.exists():
                _check_replaceable(path)
            scratch = tempfile.mkdtemp(".partial", f".{path.name[:100]}.", path.parent)
        except OSError as error:
            raise InputError(f"cannot write the result here: {error.strerror}", path) from error
        return cls(path, Path(scratch))

    @property
    def draft(self) -> Path:
        return self.scratch / "result.h5"

    def publish(self, complete: bool) -> Path:
        """A run that did not finish never replaces an earlier result."""
        path = self.path
        if not complete and path.exists() and path.stat().st_size:
            path = path.with_name(f"{path.stem}.unfinished{path.suffix}")
        with open(self.draft, "rb") as file:
            os.fsync(file.fileno())
        self.draft.replace(path)
        return path

    def clean_up(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)


def _check_replaceable(path: Path) -> None:
    if not path.is_file():
        raise InputError("cannot write the result here: this is not a plain file", path)
    with open(path, "r+b") as file:
        start = file.read(len(_HDF5_SIGNATURE))
    if start not in (b"", _HDF5_SIGNATURE) and path.suffix.lower() not in (".h5", ".hdf5"):
        raise InputError("this file is not a result, so it will not be replaced", path)
