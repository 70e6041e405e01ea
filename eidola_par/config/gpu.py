"""The `system.gpu` section."""

from typing import Annotated, Literal

from pydantic import Field

from eidola_par.config.fields import (
    AnyCase,
    Count,
    Flops,
    Frequency,
    Number,
    Rate,
    Section,
    Size,
    Time,
)

IDEAL_CYCLE_PS = 1000

# The keys of `sync` that each mode uses.
SYNC_KEYS = {
    "spin": ("poll",),
    "backoff": ("poll", "max_poll"),
    "monitor": ("wake_latency", "wake", "wake_on", "capacity", "log_poll"),
}


class Sync(Section):
    given_mode: Annotated[Literal["spin", "backoff", "monitor"], AnyCase] | None = Field(
        default=None, alias="mode"
    )
    poll_ps: Time = Field(default=100_000, alias="poll", ge=1)
    max_poll_ps: Time | None = Field(default=None, alias="max_poll")
    wake_ps: Time = Field(default=0, alias="wake_latency")
    wake: Annotated[Literal["all", "one"], AnyCase] = "all"
    wake_on: Annotated[Literal["condition", "write"], AnyCase] = "condition"
    capacity: Count | None = None
    log_poll_ps: Time = Field(default=1_000_000, alias="log_poll", ge=1)

    @property
    def mode(self) -> str:
        return self.given_mode or ("spin" if "poll_ps" in self.model_fields_set else "monitor")

    @property
    def longest_poll_ps(self) -> int:
        return (self.max_poll_ps or 16 * self.poll_ps) if self.mode == "backoff" else self.poll_ps


class Memory(Section):
    channel_bytes_per_s: Rate | None = Field(default=None, alias="bandwidth")
    channels: Count = Field(default=1, le=1024)
    latency_ps: Time = Field(default=0, alias="latency", le=10**13)
    line_bytes: Size = Field(default=64, alias="line", ge=1, le=1 << 16)

    @property
    def bytes_per_s(self) -> int | None:
        return self.channel_bytes_per_s and self.channel_bytes_per_s * self.channels


class Reads(Section):
    """How many requests can be outstanding, and how much one can ask for."""

    tags: Count = Field(default=256, le=1 << 20)
    size_bytes: Size = Field(default=512, alias="size", ge=1, le=1 << 20)


class Efficiency(Section):
    """What a transformer's kernels reach of `flops` and of the memory's bandwidth.

    The defaults are fitted to Megatron-LM on A100; see docs/training.md.
    """

    gemm: Number = Field(default=0.8, ge=0.001, le=1)
    memory: Number = Field(default=0.9, ge=0.001, le=1)


class Gpu(Section):
    clock_hz: Frequency | None = Field(default=None, alias="clock")
    compute_units: Count | None = Field(default=None, le=1 << 16)
    flops_per_s: Flops | None = Field(default=None, alias="flops")
    peak_flops_per_s: Flops | None = Field(default=None, alias="peak_flops")
    efficiency: Efficiency = Field(default_factory=Efficiency)
    memory: Memory = Field(default_factory=Memory)
    reads: Reads | None = None
    sync: Sync = Field(default_factory=Sync)
    kernel_launch_ps: Time = Field(default=0, alias="kernel_launch")

    @property
    def edge_ps(self) -> int:
        """The GPU acts at multiples of this time."""
        return round(1e12 / self.clock_hz) if self.clock_hz else 1

    @property
    def cycle_ps(self) -> int:
        return self.edge_ps if self.clock_hz else IDEAL_CYCLE_PS
