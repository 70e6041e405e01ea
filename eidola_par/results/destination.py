"""Where files go. Each is built aside, and takes its name only when it is whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eidola_par.errors import InputError, RunError

_HDF5_SIGNATURE = b"\x89HDF"


def checked_target(path: Path, suffix: str) -> Path:
    """Refuses, before any work, a place that a file of some kind could not be moved to."""
    path = Path(os.path.realpath(path)) if path.is_symlink() else path
    try:
        if path.exists():
            _check_replaceable(path, suffix)
        _draft_of(path).unlink()
    except OSError as error:
        raise InputError(f"cannot write here: {error.strerror}", path) from error
    return path


def _draft_of(path: Path) -> Path:
    draft = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.draft")
    draft.touch(exist_ok=False)
    return draft


def move_into_place(draft: Path, path: Path) -> None:
    with open(draft, "rb") as file:
        os.fsync(file.fileno())
    draft.replace(path)


def unfinished_name(output: Path) -> Path:
    return output.with_name(f"{output.stem}.unfinished{output.suffix}")


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make this folder: {error.strerror}", path) from error


@contextmanager
def replacing(path: Path, suffix: str) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` if all goes well."""
    path = checked_target(path, suffix)
    draft = _draft_of(path)
    try:
        yield draft
        move_into_place(draft, path)
    except OSError as error:
        raise RunError(f"{path}: cannot write: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)


def _check_replaceable(path: Path, suffix: str) -> None:
    """A slip of the hand must not put one kind of file in the place of another."""
    if not path.is_file():
        raise InputError("cannot write here: this is not a plain file", path)
    with open(path, "r+b") as file:
        start = file.read(len(_HDF5_SIGNATURE))
    is_result = start == _HDF5_SIGNATURE and suffix == ".h5"
    if start and not is_result and path.suffix.lower() != suffix:
        raise InputError(f"this is not a {suffix} file, so it will not be replaced", path)
