"""The `workload` section: the steps that GPUs run."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from eidola_par.config.fields import (
    AnyCase,
    Count,
    Frequency,
    GpuList,
    Name,
    Number,
    Rate,
    Section,
    ShortForm,
    Size,
    Time,
    Whole,
    as_list,
)
from eidola_par.config.models import Model, Parallel, TensorParallel
from eidola_par.errors import SettingError

CollectiveOp = Literal[
    "all_reduce", "all_gather", "reduce_scatter", "alltoall", "broadcast", "reduce", "sendrecv"
]
Algorithm = Annotated[Name, AnyCase]
Repeats = Annotated[Count, Field(le=10**9)]
Dimension = Annotated[Count, Field(le=1 << 30)]
Occupancy = Annotated[Count, Field(le=32)]  # work-groups on a compute unit at once


class BaseStep(Section):
    gpus: GpuList | None = None
    stream: Name = "main"
    job: Name | None = None

    def refuse_if_given(self, reason: str, *fields: str) -> None:
        for name in sorted(self.model_fields_set.intersection(fields)):
            key = type(self).model_fields[name].alias or name
            raise SettingError(f"this has no effect {reason}", key)


class File(Section):
    path: Path


class CollectiveStep(BaseStep):
    kind: Literal["collective"]
    op: Annotated[CollectiveOp, AnyCase]
    size_bytes: Size = Field(alias="size", ge=1)
    algorithm: Algorithm = "auto"
    protocol: Annotated[Literal["auto", "ll", "ll128", "simple"], AnyCase] = "auto"
    path: Path | None = None  # of the Python file that has the algorithm
    matrix: File | None = None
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
    clock_hz: Frequency | None = Field(default=None, alias="clock")
    occupancy: Occupancy | None = None


class KernelStep(BaseStep):
    kind: Literal["kernel"]
    op: Annotated[Literal["gemv_all_reduce", "gemm_alltoall", "embedding_alltoall"], AnyCase]
    shape: dict[str, Dimension]
    tile: Annotated[list[Dimension], BeforeValidator(as_list)] | None = None
    element_bytes: Size = Field(default=2, alias="element", ge=1, le=16)
    fused: bool = True
    peers_first: bool = True
    persistent: bool = True
    occupancy: Occupancy = 1
    algorithm: Algorithm = "auto"


class TrafficStep(BaseStep):
    kind: Literal["traffic"]
    pattern: Annotated[
        Literal["uniform", "permutation", "incast", "hot_spot", "neighbour", "matrix"],
        BeforeValidator(lambda word: str(word).replace("neighbor", "neighbour")),
        AnyCase,
    ]
    size_bytes: Size = Field(alias="size", ge=1)
    duration_ps: Time = Field(alias="duration", ge=1)
    load: Number | None = Field(default=None, gt=0, le=100)
    bytes_per_s: Rate | None = Field(default=None, alias="rate")
    arrivals: Annotated[Literal["steady", "poisson", "bursty"], AnyCase] = "steady"
    burst: Count = Field(default=8, le=10**6)
    senders: GpuList | None = None
    target: Whole | None = None
    share: Number = Field(default=0.5, gt=0, lt=1)
    path: Path | None = None


class DataParallelStep(BaseStep):
    kind: Literal["data_parallel"]
    iterations: Repeats
    compute_ps: Time = Field(alias="compute")
    size_bytes: Size = Field(alias="gradients", ge=1)
    updates: Annotated[Literal["synchronous", "asynchronous"], AnyCase] = "synchronous"
    staleness: Repeats = 1
    algorithm: Algorithm = "auto"


class ArrayStep(BaseStep):
    """The defaults are those of MatrixFlow (Liu et al., arXiv 2603.19057)."""

    memory: Annotated[Name, AnyCase] = "host"
    array: Count = Field(default=16, le=4096)
    tile_bytes: Size = Field(default=4096, alias="tile", ge=1, le=1 << 28)
    buffers: Count = Field(default=2, le=64)
    element_bytes: Size = Field(default=4, alias="element", ge=1, le=16)


class GemmStep(ArrayStep):
    kind: Literal["gemm"]
    m: Dimension
    n: Dimension
    k: Dimension


class VitStep(ArrayStep):
    kind: Literal["vit"]
    model: Annotated[Literal["base", "large", "huge"], AnyCase] = "base"
    layers: Count | None = Field(default=None, le=1000)


class TraceStep(BaseStep):
    kind: Literal["trace"]
    path: Path
    host_scale: Number = Field(default=1, ge=0, le=1000)
    host_clip_ps: Time | None = Field(default=None, alias="host_clip")
    compute_scale: Number = Field(default=1, ge=0, le=1000)
    recorded_on: Name | None = None
    steps: GpuList | None = None
    groups: File | None = None
    scale: bool = False
    widen: Annotated[list[Name], BeforeValidator(as_list)] | None = None
    vary: bool = False
    algorithm: Algorithm = "auto"


class TrainingStep(BaseStep):
    kind: Literal["training"]
    model: Model
    parallel: Parallel = Field(default_factory=Parallel)
    batch: Dimension
    microbatch: Dimension = 1
    recompute: Annotated[Literal["none", "selective", "full"], AnyCase] = "none"


class InferenceStep(BaseStep):
    kind: Literal["inference"]
    model: Model
    parallel: TensorParallel = Field(default_factory=TensorParallel)
    batch: Dimension = 1
    tokens: Annotated[Whole, Field(ge=0, le=1 << 17)] = 1


class Compute(Section):
    time_ps: Time = Field(alias="time")
    label: Name = "compute"


class Write(Section):
    peer: Name = Field(alias="to")
    size_bytes: Size = Field(default=0, alias="size")
    flag: Name | None = None
    address: Size = 0


class Read(Section):
    peer: Name = Field(alias="from")
    size_bytes: Size = Field(alias="size", ge=1)
    address: Size = 0


class Wait(Section):
    flag: Name
    count: Repeats = 1


class Repeat(Section):
    times: Repeats
    ops: list["Operation"] = Field(min_length=1)


class Operation(Section):
    compute: Annotated[Compute, BeforeValidator(ShortForm("time"))] | None = None
    write: Write | None = None
    read: Read | None = None
    load: Size | None = Field(default=None, ge=1)
    store: Size | None = Field(default=None, ge=1)
    wait: Annotated[Wait, BeforeValidator(ShortForm("flag"))] | None = None
    repeat: Repeat | None = None

    @model_validator(mode="after")
    def _is_one_thing(self) -> "Operation":
        if sum(value is not None for _, value in self) != 1:
            raise ValueError(
                "an op is exactly one of compute, load, store, write, read, wait, repeat"
            )
        if self.write and not (self.write.size_bytes or self.write.flag):
            raise ValueError("a write needs a size, a flag or both")
        return self


class Lane(Section):
    gpu: GpuList
    name: Name | None = None
    workgroups: Count | None = Field(default=None, le=1 << 24)
    occupancy: Occupancy = 1
    ops: list[Operation] = Field(min_length=1)


class ProgramStep(BaseStep):
    kind: Literal["program"]
    lanes: list[Lane] = Field(min_length=1)


Step = Annotated[
    CollectiveStep
    | ComputeStep
    | FlowsStep
    | ProfileStep
    | TraceStep
    | ProgramStep
    | KernelStep
    | GemmStep
    | TrainingStep
    | InferenceStep
    | VitStep
    | TrafficStep
    | DataParallelStep,
    Field(discriminator="kind"),
]
