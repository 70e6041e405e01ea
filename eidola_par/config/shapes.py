"""The `topology` of a fabric, and the links that it is made of."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from eidola_par.config.fields import (
    MOST_GPUS,
    AnyCase,
    Count,
    Energy,
    Name,
    Number,
    Rate,
    Section,
    Size,
    Time,
    Whole,
    as_list,
)
from eidola_par.errors import SettingError

MOST_DIMENSIONS = 16


def _check_latency(latency_ps: int) -> int:
    if not 0 < latency_ps <= 10**13:
        raise ValueError("a link's latency must be above zero, and at most 10s")
    return latency_ps


Latency = Annotated[Time, AfterValidator(_check_latency)]
GpuCount = Annotated[Count, Field(le=MOST_GPUS)]


class Lanes(Section):
    lanes: Count = Field(le=1024)
    lane_rate: Rate
    coding: Number = Field(default=1, gt=0, le=1)


class Link(Section):
    bytes_per_s: Rate | None = Field(default=None, alias="bandwidth")
    latency_ps: Latency | None = Field(default=None, alias="latency")
    payload_bytes: Size = Field(default=4096, alias="payload", ge=1, le=1 << 24)
    header_bytes: Size = Field(default=64, alias="header", le=1 << 16)
    flit_bytes: Size = Field(default=1, alias="flit", ge=1, le=1 << 16)
    energy_fj: Energy = Field(default=0, alias="energy")  # of a bit

    @model_validator(mode="before")
    @classmethod
    def _from_lanes(cls, given: Any) -> Any:
        """`lanes` of a `lane_rate`, of which a share is left by the `coding`."""
        if not isinstance(given, dict) or not given.keys() & set(Lanes.model_fields):
            return given
        lanes = Lanes.model_validate(
            {key: given[key] for key in given.keys() & set(Lanes.model_fields)}
        )
        rest = {key: value for key, value in given.items() if key not in Lanes.model_fields}
        return {"bandwidth": f"{round(lanes.lanes * lanes.lane_rate * lanes.coding)}B/s"} | rest

    def over(self, base: "Link") -> "Link":
        """What this link leaves out comes from another."""
        own = self.model_fields_set & set(Link.model_fields)
        return base.model_copy(update={name: getattr(self, name) for name in own})

    @classmethod
    def read(cls, **texts: str) -> "Link":
        """From the words of another tool's file."""
        try:
            return cls.model_validate(texts)
        except ValidationError as error:
            fault = error.errors()[0]
            raise SettingError(str(fault["ctx"]["error"]), *fault["loc"]) from None


class OneSwitch(Section):
    kind: Literal["switch"]


class FullMesh(Section):
    kind: Literal["full_mesh"]


class FatTree(Section):
    kind: Literal["fat_tree", "rail_optimised", "rail_optimized", "rail_only"]
    radix: Count = Field(ge=2, le=4096)
    tiers: Count | None = Field(default=None, ge=2, le=3)
    rails: bool = False
    oversubscription: Number = Field(default=1, ge=1)


class Grid(Section):
    kind: Literal["ring", "torus", "mesh", "hyperx"]
    shape: Annotated[list[GpuCount], BeforeValidator(as_list)] | None = Field(
        default=None, min_length=1, max_length=MOST_DIMENSIONS
    )
    gpus_per_switch: GpuCount | None = None
    links: list[Link] | None = None  # of each dimension


class Dragonfly(Section):
    kind: Literal["dragonfly"]
    gpus_per_switch: Count = Field(le=1024)
    switches_per_group: Count = Field(le=1024)
    global_links: Count = Field(le=1024)  # of each switch
    groups: GpuCount | None = None
    global_link: Link = Field(default_factory=Link)


Circuit = Annotated[list[Annotated[Whole, Field(ge=0)]], Field(min_length=2, max_length=2)]


class Optical(Section):
    kind: Literal["optical"]
    period_ps: Time = Field(alias="period", ge=1)
    dark_ps: Time = Field(alias="dark")
    ports: Count = Field(default=1, le=64)
    gpus_per_switch: GpuCount | None = None
    rewire: Annotated[Literal["demand", "rotor"], AnyCase] = "demand"
    schedule: list[list[Circuit]] | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _is_ever_lit(self) -> "Optical":
        if self.dark_ps >= self.period_ps:
            raise ValueError("`dark` must be shorter than `period`")
        if self.schedule and "rewire" in self.model_fields_set:
            raise ValueError("give `rewire` or `schedule`, not both")
        return self


class Pcie(Section):
    kind: Literal["pcie"]
    sockets: Count = Field(default=1, le=16)
    switches: Annotated[Whole, Field(ge=0, le=64)] = 0  # under each socket
    root_ps: Time = Field(default=150_000, alias="root_latency", ge=2, le=10**12)
    uplink: Link = Field(default_factory=Link)
    socket_link: Link = Field(default_factory=Link)


class Cable(Link):
    """One entry of an explicit list."""

    start: Name = Field(alias="from")
    end: Name = Field(alias="to")
    count: Count = Field(default=1, le=256)


class LinkList(Section):
    kind: Literal["links"]
    links: list[Cable] = Field(min_length=1)


class TopologyFile(Section):
    kind: Literal["file"]
    path: Path


Shape = OneSwitch | FullMesh | FatTree | Grid | Dragonfly | Optical | Pcie | LinkList | TopologyFile
