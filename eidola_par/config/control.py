"""How a fabric keeps its queues in bounds: link by link, and from end to end."""

from typing import Annotated, Literal

from pydantic import Field

from eidola_par.config.fields import Number, Section, Size, Time, by_kind

Share = Annotated[Number, Field(gt=0, le=1)]
Period = Annotated[Time, Field(ge=1000, le=10**12)]


class Credits(Section):
    kind: Literal["credit"]


class Pfc(Section):
    kind: Literal["pfc"]
    pause_bytes: Size | None = Field(default=None, alias="pause_above", ge=1)
    resume_bytes: Size | None = Field(default=None, alias="resume_below", ge=1)


class Trimming(Section):
    kind: Literal["trim"]


class NoControl(Section):
    kind: Literal["none"]


class Ecn(Section):
    """The chance of a mark rises from none to `chance` between two depths, and is 1 above."""

    least_bytes: Size | None = Field(default=None, alias="min")
    most_bytes: Size | None = Field(default=None, alias="max", ge=1)
    chance: Share | None = None


class Dcqcn(Section):
    """Times and gain are those that Zhu et al. published (SIGCOMM 2015)."""

    kind: Literal["dcqcn"]
    ecn: Ecn = Field(default_factory=Ecn)
    notice_ps: Period = Field(default=50_000_000, alias="notify_every")
    alpha_ps: Period = Field(default=55_000_000, alias="alpha_every")
    raise_ps: Period = Field(default=55_000_000, alias="raise_every")
    gain: Share = Field(default=1 / 256, ge=1e-4)
    raise_share: Share = Field(default=0.001, alias="raise_by", ge=1e-6)  # of the line rate


class Window(Section):
    kind: Literal["uec"]
    ecn: Ecn = Field(default_factory=Ecn)
    window_bytes: Size | None = Field(default=None, alias="window", ge=1)
    target_ps: Period | None = Field(default=None, alias="target_delay")


class Recovery(Section):
    reroute_ps: Time = Field(default=100_000_000, alias="reroute_after", le=10**15)
    resend_ps: Period = Field(default=50_000_000, alias="resend_after")


FlowControl = Annotated[Credits | Pfc | Trimming, Field(discriminator="kind"), by_kind]
CongestionControl = Annotated[NoControl | Dcqcn | Window, Field(discriminator="kind"), by_kind]
