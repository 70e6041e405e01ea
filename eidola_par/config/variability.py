"""The `variability` section: why GPUs do not keep in step."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, model_validator

from eidola_par.config import units
from eidola_par.config.fields import AnyCase, GpuList, Name, Number, Section, Time

Family = Annotated[Literal["uniform", "normal", "lognormal", "exponential", "pareto"], AnyCase]

# Past these, a draw could be negative.
WIDEST_SPREAD = {"uniform": 3**-0.5, "exponential": 1.0}


class Spread(Section):
    distribution: Family = "lognormal"
    spread: Number | None = Field(default=None, gt=0, le=10)  # standard deviation over mean

    @model_validator(mode="after")
    def _stays_positive(self) -> "Spread":
        if (self.spread or 0) > (widest := WIDEST_SPREAD.get(self.distribution, 10)):
            raise ValueError(f"the spread of a {self.distribution} is at most {widest:.3f}")
        return self


class Skew(Spread):
    distribution: Family = "uniform"
    mean_ps: Time = Field(alias="mean", le=10**15)


class Jitter(Spread):
    times_ps: list[Time] | None = Field(default=None, alias="times", min_length=2)
    path: Path | None = None
    kernel: Name | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> "Jitter":
        if sum(source is not None for source in (self.spread, self.times_ps, self.path)) != 1:
            raise ValueError("give exactly one of spread, times and path")
        if self.kernel and not self.path:
            raise ValueError("kernel has an effect only with path")
        if "distribution" in self.model_fields_set and not self.spread:
            raise ValueError("distribution has an effect only with spread")
        if self.times_ps and not any(self.times_ps):
            raise ValueError("the times are all zero")
        return self


class Slowdown(Section):
    gpus: GpuList | None = None
    factor: Number = Field(ge=0.001, le=1000)
    from_ps: Time = Field(default=0, alias="from")
    until_ps: Time = Field(default=units.LONGEST_PS, alias="until")

    @model_validator(mode="after")
    def _lasts(self) -> "Slowdown":
        if self.until_ps <= self.from_ps:
            raise ValueError("`until` must be after `from`")
        return self


class Variability(Section):
    skew: Skew | None = None
    jitter: Jitter | None = None
    slow: list[Slowdown] = Field(default_factory=list, max_length=1000)
