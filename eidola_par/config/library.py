"""How the collective library behaves on a machine. `eidola calibrate` fits most of this."""

from typing import Annotated, Literal

from pydantic import Field

from eidola_par.config.fields import AnyCase, Count, Name, Number, Rate, Section, Size, Time

Efficiency = Annotated[Number, Field(ge=0.001, le=1)]
Overhead = Annotated[Time, Field(le=10**12)]
LaunchMode = Annotated[Literal["process", "thread", "single_thread"], AnyCase]


class Protocol(Section):
    step_ps: Overhead = Field(default=0, alias="step")  # at each hop, beyond the fabric's latency
    efficiency: Efficiency = 1  # the share of the links' payload rate that it reaches


class Tuning(Section):
    """The library's own beliefs, by which it chooses an algorithm."""

    ll_bytes_per_s: Rate = Field(default=10**18, alias="ll_limit")
    nvls_bytes_per_s: Rate | None = Field(default=None, alias="nvls_per_gpu")
    bus_bytes_per_s: Rate = Field(default=10**18, alias="bus_limit")
    direct_bytes: Size = Field(default=0, alias="direct_up_to")


class Measured(Section):
    """What the fit has seen."""

    gpus: Count
    size_bytes: Size = Field(alias="size")
    ops: list[Name]


class Library(Section):
    launched_by: LaunchMode = "process"
    launch_ps: Overhead = Field(default=0, alias="launch")
    thread_launch_ps: Overhead = Field(default=0, alias="thread_launch")
    ll: Protocol = Field(default_factory=Protocol)
    ll128: Protocol = Field(default_factory=Protocol)
    simple: Protocol = Field(default_factory=Protocol)
    nvls: Protocol = Field(default_factory=Protocol)
    p2p: Protocol = Field(default_factory=Protocol)
    slice_bytes: Size = Field(default=16 << 20, alias="slice", ge=1)
    compute_units: Annotated[int, Field(ge=0)] = 0
    tuning: Tuning = Field(default_factory=Tuning)
    measured: Measured | None = None


class Transport(Section):
    """What the library pays to cross a network."""

    step_ps: Overhead = Field(default=0, alias="step")
    flush_ps: Overhead = Field(default=0, alias="flush")
    rendezvous_ps: Overhead = Field(default=0, alias="rendezvous")
    ring_step_ps: Overhead = Field(default=0, alias="ring_step")
    efficiency: Efficiency = 1
    measured: Measured | None = None
