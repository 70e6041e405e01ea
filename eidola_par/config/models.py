"""A transformer, and how it is spread over GPUs."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from eidola_par.config.fields import AnyCase, Count, Number, Section, Size, Whole

Dimension = Annotated[Count, Field(le=1 << 24)]


class Model(Section):
    layers: Count = Field(le=1 << 14)
    hidden: Dimension
    heads: Dimension
    sequence: Dimension
    kv_heads: Dimension | None = None
    feed_forward: Dimension | None = None
    gated: bool = False
    vocabulary: Annotated[Whole, Field(ge=0, le=1 << 24)] = 0
    attention: Annotated[Literal["unfused", "fused"], AnyCase] = "unfused"
    experts: Count = Field(default=1, le=1 << 16)
    top_k: Count = 1
    imbalance: Number = Field(default=1, ge=1)  # the busiest GPU's tokens over the mean
    element_bytes: Size = Field(default=2, alias="element", ge=1, le=8)

    @model_validator(mode="after")
    def _is_whole(self) -> "Model":
        if self.hidden % self.heads or self.heads % (self.kv_heads or 1):
            raise ValueError("`heads` must divide `hidden`, and `kv_heads` must divide `heads`")
        if self.top_k > self.experts:
            raise ValueError("`top_k` is more than there are `experts`")
        return self


class TensorParallel(Section):
    tensor: Count | None = None


class Parallel(Section):
    tensor: Count = 1
    pipeline: Count = 1
    data: Count | None = None
    interleave: Count = 1
    sequence: bool = False
    expert: Count = 1
    zero: Annotated[Whole, Field(ge=0, le=3)] = 0
    overlap: bool = True
    bucket_bytes: Size = Field(default=1, alias="bucket", ge=1)
