"""The `workload` section: the steps that GPUs run."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from eidola_par.config.fields import (
    AnyCase,
    Count,
    GpuList,
    Name,
    Number,
    Section,
    Size,
    Time,
    Whole,
)

CollectiveOp = Literal[
    "all_reduce", "all_gather", "reduce_scatter", "alltoall", "broadcast", "reduce", "sendrecv"
]
Algorithm = Annotated[Literal["auto", "ring", "direct"], AnyCase]
Repeats = Annotated[Count, Field(le=10**9)]


class BaseStep(Section):
    gpus: GpuList | None = None
    stream: Name = "main"


class CollectiveStep(BaseStep):
    kind: Literal["collective"]
    op: Annotated[CollectiveOp, AnyCase]
    size_bytes: Size = Field(alias="size", ge=1)
    algorithm: Algorithm = "auto"
    root: Whole | None = None
    repeat: Repeats = 1


class ComputeStep(BaseStep):
    kind: Literal["compute"]
    time_ps: Time = Field(alias="time")
    label: Name = "compute"


class FlowsStep(BaseStep):
    kind: Literal["flows"]
    path: Path


class ProfileStep(BaseStep):
    kind: Literal["profile"]
    path: Path


class TraceStep(BaseStep):
    kind: Literal["trace"]
    path: Path
    host_scale: Number = Field(default=1, ge=0, le=1000)
    steps: GpuList | None = None
    algorithm: Algorithm = "auto"


def _short_form(key: str) -> BeforeValidator:
    """Lets `{wait: ready}` stand for `{wait: {flag: ready}}`."""

    def expand(value: Any) -> Any:
        return value if isinstance(value, dict) else {key: value}

    return BeforeValidator(expand)


class Compute(Section):
    time_ps: Time = Field(alias="time")
    label: Name = "compute"


class Write(Section):
    peer: Name = Field(alias="to")
    size_bytes: Size = Field(default=0, alias="size")
    flag: Name | None = None


class Read(Section):
    peer: Name = Field(alias="from")
    size_bytes: Size = Field(alias="size", ge=1)


class Wait(Section):
    flag: Name
    count: Repeats = 1


class Repeat(Section):
    times: Repeats
    ops: list["Operation"] = Field(min_length=1)


class Operation(Section):
    compute: Annotated[Compute, _short_form("time")] | None = None
    write: Write | None = None
    read: Read | None = None
    wait: Annotated[Wait, _short_form("flag")] | None = None
    repeat: Repeat | None = None

    @model_validator(mode="after")
    def _is_one_thing(self) -> "Operation":
        if sum(value is not None for _, value in self) != 1:
            raise ValueError("an op is exactly one of compute, write, read, wait or repeat")
        if self.write and not (self.write.size_bytes or self.write.flag):
            raise ValueError("a write needs a size, a flag or both")
        return self


class Lane(Section):
    gpu: GpuList
    name: Name | None = None
    ops: list[Operation] = Field(min_length=1)


class ProgramStep(BaseStep):
    kind: Literal["program"]
    lanes: list[Lane] = Field(min_length=1)


Step = Annotated[
    CollectiveStep | ComputeStep | FlowsStep | ProfileStep | TraceStep | ProgramStep,
    Field(discriminator="kind"),
]
