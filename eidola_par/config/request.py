"""What a user asks of one run, beyond its settings. None of it changes the result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from eidola_par.config.units import parse_time_ps
from eidola_par.errors import InputError

CHECKPOINT_EVERY = "15min"


def parse_wall_s(text: str, option: str) -> float:
    try:
        seconds = parse_time_ps(text) / 1e12
    except ValueError as error:
        raise InputError(f"{option}: {error}") from None
    if not seconds:
        raise InputError(f"{option}: this must be above zero")
    return seconds


@dataclass
class Request:
    config: Path | Mapping[str, Any]
    output: Path
    overrides: dict[str, Any] = field(default_factory=dict)
    max_wall_s: float | None = None
    checkpoint_every_s: float = parse_wall_s(CHECKPOINT_EVERY, "")
    restart: bool = False  # rather than go on from a checkpoint
