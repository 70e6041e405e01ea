"""The building blocks of the settings schema."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from eidola_par.config import units

MOST_GPUS = 1 << 17


class Section(BaseModel):
    """Fields carry their unit in their name; the key that users write is the alias."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    return value


def _name(value: Any) -> Any:
    return str(value).strip() if isinstance(value, int | str) else value


def _choice(value: Any) -> Any:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


@dataclass(frozen=True)
class ShortForm:
    """Lets `{wait: ready}` stand for `{wait: {flag: ready}}`."""

    key: str

    def __call__(self, value: Any) -> Any:
        return value if isinstance(value, dict) else {self.key: value}


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def parse_gpu_list(value: Any) -> tuple[int, ...]:
    """Reads 3, "0-7", "0-3,8", "0-63:8" (every eighth) or a list of these."""
    gpus: list[int] = []
    for item in value if isinstance(value, list | tuple | range) else str(value).split(","):
        match = re.fullmatch(r"(\d{1,9})(?:\s*-\s*(\d{1,9})(?::([1-9]\d*))?)?", str(item).strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError(f'{item!r} is not a GPU or a range of GPUs, like 3 or "0-7"')
        more = range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1))
        if len(gpus) + len(more) > MOST_GPUS:
            raise ValueError(f"past the limit of {MOST_GPUS:,} GPUs")
        gpus += more
    if not gpus or len(set(gpus)) < len(gpus):
        raise ValueError("name at least one GPU, and each only once")
    return tuple(gpus)


AnyCase = BeforeValidator(_choice)
# Lets `pfc` stand for `{kind: pfc}`.
by_kind = BeforeValidator(
    lambda value: value if isinstance(value, dict) else {"kind": _choice(value)}
)
Whole = Annotated[int, BeforeValidator(_not_a_switch)]
Count = Annotated[Whole, Field(ge=1)]
Number = Annotated[float, BeforeValidator(_not_a_switch), Field(allow_inf_nan=False)]
Name = Annotated[str, BeforeValidator(_name), Field(min_length=1, max_length=1000)]
GpuList = Annotated[tuple[int, ...], BeforeValidator(parse_gpu_list)]
Time = Annotated[int, BeforeValidator(units.parse_time_ps)]
Size = Annotated[int, BeforeValidator(units.parse_size_bytes)]
Rate = Annotated[int, BeforeValidator(units.parse_rate_bytes_per_s)]
Frequency = Annotated[int, BeforeValidator(units.parse_frequency_hz)]
Energy = Annotated[int, BeforeValidator(units.parse_energy_fj)]
Flops = Annotated[int, BeforeValidator(units.parse_flops_per_s)]
