"""Hands an object with large arrays to other ranks through a file.

Ranks map the arrays, so each reads only the pages that it uses, and a machine holds them once.
"""

import mmap
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_ALIGNMENT_BYTES = 64
_SMALL_BYTES = 1 << 12


@dataclass
class Mapped:
    path: Path
    outline: bytes
    places: list[tuple[int, int]]

    @classmethod
    def write(cls, value: Any, path: Path) -> "Mapped":
        places = []
        with open(path, "wb") as file:

            def set_aside(buffer: pickle.PickleBuffer) -> bool:
                if buffer.raw().nbytes < _SMALL_BYTES:
                    return True
                file.write(bytes(-file.tell() % _ALIGNMENT_BYTES))
                places.append((file.tell(), file.write(buffer.raw())))
                return False

            outline = pickle.dumps(value, 5, buffer_callback=set_aside)
            file.write(b"\0")  # an empty file cannot be mapped
        return cls(path, outline, places)

    def read(self) -> Any:
        with open(self.path, "rb") as file:
            data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return pickle.loads(
            self.outline, buffers=[data[at : at + size] for at, size in self.places]
        )
