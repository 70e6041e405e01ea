"""The folder beside a result that holds its run's scratch files and last checkpoint.

Files are never changed once closed. The manifest names those that count, and is replaced in one
step, so a kill at any moment leaves the previous checkpoint whole.
"""

import json
import os
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from eidola_par.errors import InputError

_MANIFEST, _LOCK = "manifest.json", "lock"


@dataclass
class Manifest:
    version: str
    settings: dict[str, Any]
    inputs: dict[str, str]  # a digest of the settings and of each file
    generation: int = 0  # 0 until there is a state to go on from
    time_ps: int = 0
    ranks: list[dict[str, Any]] = field(default_factory=list)  # what each saved
    files: list[str] = field(default_factory=list)


def folder_of(output: Path) -> Path:
    return output.with_name(f"{output.name}.checkpoint")


def read_manifest(folder: Path) -> Manifest | None:
    try:
        return Manifest(**json.loads((folder / _MANIFEST).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, TypeError) as error:
        cause = f"this checkpoint is damaged, or from another version ({error}); delete it to start again"
        raise InputError(cause, folder) from error


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with open(draft := folder / "manifest.draft", "w") as file:
        json.dump(asdict(manifest), file, default=str)
        file.flush()
        if manifest.generation:
            os.fsync(file.fileno())
    draft.replace(folder / _MANIFEST)
    if manifest.generation:  # the new name must be on the disk before the old files go
        descriptor = os.open(folder, os.O_RDONLY)
        with suppress(OSError):
            os.fsync(descriptor)
        os.close(descriptor)


def lock(folder: Path) -> Any:
    """Makes the folder, and keeps other runs out of it until the returned file is closed."""
    import fcntl

    try:
        folder.mkdir(exist_ok=True)
        if (names := set(os.listdir(folder))) and _LOCK not in names:
            raise InputError("this folder is in the way of the run's own; move it", folder)
        file = open(folder / _LOCK, "w")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot write here: {error.strerror}", folder) from error
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise InputError("another run is writing this result", folder) from None
    except OSError:
        pass  # some cluster file systems have no locks
    return file


def tidy(folder: Path, also_keep: tuple[str, ...] = ()) -> None:
    """Deletes what the manifest does not list."""
    manifest = read_manifest(folder)
    kept = {_MANIFEST, _LOCK, *also_keep, *(manifest.files if manifest else ())}
    for name in set(os.listdir(folder)) - kept:
        with suppress(OSError):
            (folder / name).unlink()


def forget(folder: Path) -> None:
    (folder / _MANIFEST).unlink(missing_ok=True)


def remove(folder: Path) -> None:
    forget(folder)
    with suppress(OSError):
        tidy(folder)  # the lock goes last: it marks the folder as ours
    shutil.rmtree(folder, ignore_errors=True)
