"""The `system` section: GPUs and the fabrics that join them."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, model_validator

from eidola_par.config.fields import (
    MOST_GPUS,
    AnyCase,
    Count,
    Name,
    Number,
    Rate,
    Section,
    Size,
    Time,
)
from eidola_par.config.gpu import Gpu
from eidola_par.config.library import Library, Transport


def _check_latency(latency_ps: int) -> int:
    if not 0 < latency_ps <= 10**13:
        raise ValueError("a link's latency must be above zero, and at most 10s")
    return latency_ps


Latency = Annotated[Time, AfterValidator(_check_latency)]
GpuCount = Annotated[Count, Field(le=MOST_GPUS)]


class Link(Section):
    bytes_per_s: Rate | None = Field(default=None, alias="bandwidth")
    latency_ps: Latency | None = Field(default=None, alias="latency")
    payload_bytes: Size = Field(default=4096, alias="payload", ge=1, le=1 << 24)
    header_bytes: Size = Field(default=64, alias="header", le=1 << 16)
    flit_bytes: Size = Field(default=1, alias="flit", ge=1, le=1 << 16)


class Switch(Section):
    latency_ps: Time = Field(default=0, alias="latency", le=10**13)
    buffer_bytes: Size = Field(default=160 << 10, alias="buffer", ge=1)
    forwarding: Annotated[Literal["store", "cut_through"], AnyCase] = "store"
    virtual_channels: Count = Field(default=1, le=8)


class OneSwitch(Section):
    kind: Literal["switch"]


class FullMesh(Section):
    kind: Literal["full_mesh"]


class FatTree(Section):
    kind: Literal["fat_tree"]
    radix: Count = Field(ge=2, le=4096)
    tiers: Count | None = Field(default=None, ge=2, le=3)
    rails: bool = False
    oversubscription: Number = Field(default=1, ge=1)


class Cable(Link):
    """One entry of an explicit list. What it leaves out comes from the fabric's `link`."""

    start: Name = Field(alias="from")
    end: Name = Field(alias="to")
    count: Count = Field(default=1, le=256)


class LinkList(Section):
    kind: Literal["links"]
    links: list[Cable] = Field(min_length=1)


class TopologyFile(Section):
    kind: Literal["file"]
    path: Path


Shape = OneSwitch | FullMesh | FatTree | LinkList | TopologyFile


class Fabric(Section):
    topology: Shape = Field(discriminator="kind")
    link: Link = Field(default_factory=Link)
    switch: Switch = Field(default_factory=Switch)
    routing: Annotated[Literal["ecmp"], AnyCase] = "ecmp"


class Server(Fabric):
    gpus: GpuCount | None = None


class LinkChange(Section):
    start: Name = Field(alias="from")
    end: Name = Field(default="*", alias="to")
    bytes_per_s: Rate | None = Field(default=None, alias="bandwidth")
    latency_ps: Latency | None = Field(default=None, alias="latency")

    @model_validator(mode="after")
    def _changes_something(self) -> "LinkChange":
        if not (self.bytes_per_s or self.latency_ps):
            raise ValueError("give a bandwidth or a latency")
        return self


class Network(Fabric):
    transport: Transport = Field(default_factory=Transport)


class System(Section):
    gpus: GpuCount | None = None
    gpu: Gpu = Field(default_factory=Gpu)
    node: Server | None = None
    network: Network | None = None
    library: Library | None = None
    links: list[LinkChange] = Field(default_factory=list, max_length=1000)

    @model_validator(mode="after")
    def _has_a_fabric(self) -> "System":
        if not (self.node or self.network):
            raise ValueError("give a preset, a `network` or a `node`")
        return self
