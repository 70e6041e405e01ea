"""The `system` section: GPUs and the fabrics that join them."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from eidola_par.config import units
from eidola_par.config.control import CongestionControl, FlowControl, NoControl, Recovery
from eidola_par.config.fields import AnyCase, Count, Energy, Name, Rate, Section, Size, Time
from eidola_par.config.gpu import Gpu
from eidola_par.config.host import Host
from eidola_par.config.library import Library, Transport
from eidola_par.config.shapes import GpuCount, Grid, Latency, Link, Pcie, Shape

RoutingName = Literal["ecmp", "minimal", "dimension_order", "spray", "adaptive", "valiant", "ugal"]


class Switch(Section):
    latency_ps: Time = Field(default=0, alias="latency", le=10**13)
    buffer_bytes: Size = Field(default=160 << 10, alias="buffer", ge=1)
    forwarding: Annotated[Literal["store", "cut_through"], AnyCase] = "store"
    virtual_channels: Count = Field(default=1, le=8)


class Fabric(Section):
    topology: Shape = Field(discriminator="kind")
    link: Link = Field(default_factory=Link)
    switch: Switch = Field(default_factory=Switch)
    planes: Count = Field(default=1, le=64)
    given_routing: Annotated[RoutingName, AnyCase] | None = Field(default=None, alias="routing")
    flow_control: FlowControl | None = None
    congestion_control: CongestionControl = Field(default_factory=lambda: NoControl(kind="none"))

    @property
    def routing(self) -> str:
        if self.given_routing:
            return self.given_routing
        if self.planes > 1 or self.congestion_control.kind == "uec":
            return "spray"
        return "dimension_order" if isinstance(self.topology, Grid) else "ecmp"


class Server(Fabric):
    gpus: GpuCount | None = None


class Network(Fabric):
    transport: Transport = Field(default_factory=Transport)


class LinkChange(Section):
    start: Name = Field(alias="from")
    end: Name = Field(default="*", alias="to")
    bytes_per_s: Rate | None = Field(default=None, alias="bandwidth")
    latency_ps: Latency | None = Field(default=None, alias="latency")
    energy_fj: Energy | None = Field(default=None, alias="energy")
    down: bool = False
    at_ps: Time = Field(default=0, alias="at")
    until_ps: Time = Field(default=units.LONGEST_PS, alias="until")

    @property
    def is_timed(self) -> bool:
        return self.down or self.at_ps > 0 or self.until_ps < units.LONGEST_PS

    @model_validator(mode="after")
    def _changes_something(self) -> "LinkChange":
        is_built_in = self.latency_ps is not None or self.energy_fj is not None
        if not (self.bytes_per_s or is_built_in or self.down):
            raise ValueError("give a bandwidth, a latency, an energy or `down: true`")
        if self.is_timed and (is_built_in or (self.down and self.bytes_per_s)):
            raise ValueError("during a run a link either goes down or changes its bandwidth")
        if self.until_ps <= self.at_ps:
            raise ValueError("`until` must be after `at`")
        return self


class System(Section):
    gpus: GpuCount | None = None
    gpu: Gpu = Field(default_factory=Gpu)
    node: Server | None = None
    network: Network | None = None
    host: Host | None = None
    library: Library | None = None
    links: list[LinkChange] = Field(default_factory=list, max_length=1000)
    recovery: Recovery = Field(default_factory=Recovery)

    @property
    def limits_reads(self) -> bool:
        return bool(self.host or self.gpu.reads)

    @model_validator(mode="after")
    def _has_a_fabric(self) -> "System":
        if not (self.node or self.network):
            raise ValueError("give a preset, a `network` or a `node`")
        if bool(self.host) != bool(self.node and isinstance(self.node.topology, Pcie)):
            raise ValueError("a `host` and a `node` with the topology `pcie` need each other")
        return self
