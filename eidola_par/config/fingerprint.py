"""A hash that changes with anything that a run reads."""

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
    found = sorted(path.iterdir()) if path.is_dir() else [path]
    return [file for file in found if file.is_file()]


def fingerprint(resolved: dict[str, Any]) -> str:
    """Files count by their contents, so moving them changes nothing."""
    settings = json.loads(json.dumps(resolved, default=str))
    for section in paths_in(settings):
        section["path"] = contents_of(Path(section["path"]))
    text = json.dumps([__version__, settings], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def contents_of(path: Path) -> list[tuple[str, str]]:
    return [
        (file.name, _digest(file.resolve(), (info := file.stat()).st_size, info.st_mtime_ns))
        for file in files_of(path)
    ]


@lru_cache(maxsize=4096)
def _digest(path: Path, _size_bytes: int, _modified_ns: int) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "unreadable"  # whoever needs the file says why
