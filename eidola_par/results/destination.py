"""Where a result goes. It is built aside and takes its name only when it is whole."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from eidola_par.errors import InputError, RunError

_HDF5_SIGNATURE = b"\x89HDF"


@dataclass
class Destination:
    path: Path
    scratch: Path

    @classmethod
    def reserve(cls, path: Path, suffix: str = ".h5") -> "Destination":
        """Refuses, before the run, a place that the result could not be moved to."""
        path = Path(os.path.realpath(path)) if path.is_symlink() else path
        try:
            if path.exists():
                _check_replaceable(path, suffix)
            scratch = tempfile.mkdtemp(".partial", f".{path.name[:100]}.", path.parent)
        except OSError as error:
            raise InputError(f"cannot write here: {error.strerror}", path) from error
        return cls(path, Path(scratch))

    @property
    def draft(self) -> Path:
        return self.scratch / "draft"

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


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make this folder: {error.strerror}", path) from error


@contextmanager
def replacing(path: Path, suffix: str) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` if all goes well."""
    destination = Destination.reserve(path, suffix)
    try:
        yield destination.draft
        destination.publish(complete=True)
    except OSError as error:
        raise RunError(f"{path}: cannot write: {error.strerror}") from error
    finally:
        destination.clean_up()


def _check_replaceable(path: Path, suffix: str) -> None:
    """A slip of the hand must not put one kind of file in the place of another."""
    if not path.is_file():
        raise InputError("cannot write here: this is not a plain file", path)
    with open(path, "r+b") as file:
        start = file.read(len(_HDF5_SIGNATURE))
    is_result = start == _HDF5_SIGNATURE and suffix == ".h5"
    if start and not is_result and path.suffix.lower() != suffix:
        raise InputError(f"this is not a {suffix} file, so it will not be replaced", path)
