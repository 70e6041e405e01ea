"""The `system.host` section: the CPU side of a PCIe server."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from eidola_par.config.fields import AnyCase, Count, Flops, Rate, Section, Size, Time
from eidola_par.config.gpu import Memory, Reads
from eidola_par.config.shapes import Link

Delay = Annotated[Time, Field(le=10**12)]
Entries = Annotated[Count, Field(le=1 << 16)]


class Cache(Section):
    size_bytes: Size = Field(alias="size", ge=1 << 12, le=1 << 30)
    latency_ps: Delay = Field(default=20_000, alias="latency")


class Iommu(Section):
    """The defaults are those of gem5's SMMUv3 at 1 GHz."""

    page_bytes: Size = Field(default=4096, alias="page", ge=512, le=1 << 30)
    micro_tlb: Count = Field(default=32, le=1024)
    tlb: Entries = 2048
    ways: Count = Field(default=4, le=64)
    micro_ps: Delay = Field(default=1000, alias="micro_latency")
    tlb_ps: Delay = Field(default=19_000, alias="tlb_latency")
    walkers: Count = Field(default=16, le=256)
    walk_reads: Count = Field(default=4, le=35)

    @model_validator(mode="after")
    def _has_whole_sets(self) -> "Iommu":
        if self.tlb % self.ways:
            raise ValueError("`tlb` must be a multiple of `ways`")
        return self


class Cpu(Section):
    flops_per_s: Flops = Field(default=10**11, alias="flops")
    copy_bytes_per_s: Rate = Field(default=10**10, alias="copy")
    message_ps: Delay = Field(default=2_000_000, alias="message")
    reads: Reads = Field(default_factory=lambda: Reads(tags=16, size=64))


class Nic(Section):
    count: Count | None = Field(default=None, le=256)
    mode: Annotated[Literal["bare_metal", "sr_iov", "sriov", "paravirtual"], AnyCase] = "bare_metal"
    rdma: bool = True
    sr_iov_ps: Delay = Field(default=300_000, alias="sr_iov_latency")
    exit_ps: Delay = Field(default=10_000_000, alias="exit")

    @property
    def bounces(self) -> bool:
        return not self.rdma or self.mode == "paravirtual"


class Pool(Section):
    memory: Memory
    link: Link


class Host(Section):
    memory: Memory
    cache: Cache | None = None
    iommu: Iommu | None = None
    peer_to_peer: bool = True
    chunk_bytes: Size = Field(default=64 << 10, alias="chunk", ge=1, le=1 << 29)
    cpu: Cpu = Field(default_factory=Cpu)
    nic: Nic = Field(default_factory=Nic)
    pool: Pool | None = None

    @property
    def stages(self) -> bool:
        """Whether some writes between GPUs wait in the host's memory."""
        return self.nic.bounces or not self.peer_to_peer

    @model_validator(mode="after")
    def _has_bandwidth(self) -> "Host":
        if not all(own.memory.bytes_per_s for own in (self, self.pool) if own):
            raise ValueError("a memory needs a bandwidth or a preset")
        return self
