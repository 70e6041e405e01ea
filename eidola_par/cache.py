"""The user's cache folder: compiled code, and files that were slow to parse."""

import hashlib
import os
import pickle
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from eidola_par.errors import InputError

Value = TypeVar("Value")

_MOST_PARSED_BYTES = 4 << 30
_LEAST_WORTH_KEEPING_BYTES = 1 << 16


def cache_root() -> Path:
    """The first folder that this user owns and can write: the cache holds code that we run."""
    if chosen := os.environ.get("EIDOLA_CACHE_DIR"):
        candidates = [Path(chosen)]
    else:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        candidates = [Path(home, "eidola"), Path(tempfile.gettempdir(), f"eidola-{os.getuid()}")]
    for folder in candidates:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError:
            continue
        if os.access(folder, os.W_OK) and (chosen or folder.lstat().st_uid == os.getuid()):
            return folder
    raise InputError("cannot keep compiled code here; set EIDOLA_CACHE_DIR", candidates[0])


def parsed_once(parse: Callable[..., Value], path: Path, *more: Any) -> Value:
    """`parse(path, *more)`, kept for as long as the file and the parser's package stay the same."""
    try:
        if path.stat().st_size < _LEAST_WORTH_KEEPING_BYTES:
            return parse(path, *more)
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256")
    except OSError:
        return parse(path, *more)  # which says why
    digest.update(repr((path, parse.__name__, more)).encode(errors="replace"))
    for source in sorted(Path(parse.__code__.co_filename).parent.glob("*.py")):
        digest.update(source.read_bytes())
    entry = cache_root() / "parsed" / digest.hexdigest()
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        value: Value = pickle.loads(entry.read_bytes())
        entry.touch()
        return value
    value = parse(path, *more)
    with suppress(OSError):  # a full cache must not stop a run
        _keep(entry, pickle.dumps(value, 5))
    return value


def _keep(entry: Path, data: bytes) -> None:
    """Drops the entries that were used longest ago."""
    entry.parent.mkdir(exist_ok=True)
    draft = entry.with_suffix(f".{os.getpid()}")
    draft.write_bytes(data)
    draft.replace(entry)
    total_bytes = 0
    for other in sorted(entry.parent.iterdir(), key=lambda file: -file.stat().st_mtime):
        total_bytes += other.stat().st_size
        if total_bytes > _MOST_PARSED_BYTES:
            other.unlink()
