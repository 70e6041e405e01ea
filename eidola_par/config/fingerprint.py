"""A hash that changes with anything that a run reads."""

import glob
import hashlib
import json
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from eidola_par.version import __version__


def paths_in(section: Any) -> Iterator[dict[str, Any]]:
    """Each section of resolved settings that names a file or a folder."""
    if isinstance(section, dict) and "path" in section:
        yield section
    for part in section.values() if isinstance(section, dict) else section:
        if isinstance(part, dict | list):
            yield from paths_in(part)


def files_of(path: Path) -> list[Path]:
    """A file, those of a folder or, as ASTRA-sim names a workload, those of a prefix."""
    found = (
        sorted(path.iterdir())
        if path.is_dir()
        else [path, *sorted(path.parent.glob(f"{glob.escape(path.name)}.*.et*"))]
    )
    return [file for file in found if file.is_file()]


def digests(resolved: dict[str, Any]) -> dict[str, str]:
    """Of each file and of each section of the settings. Moving a file changes nothing."""
    settings, found = json.loads(json.dumps(resolved, default=str)), {}
    for index, section in enumerate(paths_in(settings), 1):
        for file in files_of(Path(section.pop("path"))):
            info = file.stat()
            found[f"{file.name} (input {index})"] = _digest(
                file.resolve(), info.st_size, info.st_mtime_ns
            )
    return {f"`{name}`": _hash(section) for name, section in settings.items()} | found


def fingerprint(resolved: dict[str, Any]) -> str:
    return _hash([__version__, digests(resolved)])


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


@lru_cache(maxsize=4096)
def _digest(path: Path, _size_bytes: int, _modified_ns: int) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "unreadable"  # whoever needs the file says why
