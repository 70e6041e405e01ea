"""Reading users' files, plain or gzipped, within a size limit."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

from eidola_par.config.units import format_size
from eidola_par.errors import InputError

LARGEST_TEXT_BYTES = 1 << 30
_BLOCK_BYTES = 1 << 24


def read_bytes(path: Path, limit_bytes: int) -> bytearray:
    data = bytearray()
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else open(path, "rb") as file:
            while len(data) <= limit_bytes and (block := file.read(_BLOCK_BYTES)):
                data += block
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"the file is cut off or damaged ({error})", path) from error
    except OSError as error:
        raise InputError(f"cannot read this file: {error.strerror}", path) from error
    if len(data) > limit_bytes:
        raise InputError(f"the contents are past the limit of {format_size(limit_bytes)}", path)
    return data


def read_text(path: Path, limit_bytes: int = LARGEST_TEXT_BYTES) -> str:
    try:
        return read_bytes(path, limit_bytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8 text; save it as UTF-8", path, line) from error


def read_words(path: Path, keep_case: bool = False) -> Iterator[tuple[int, list[str]]]:
    """The number and lower-case words of each line that has any, less `#` comments."""
    text = read_text(path)
    for number, line in enumerate((text if keep_case else text.lower()).splitlines(), 1):
        if words := line.partition("#")[0].split():
            yield number, words
