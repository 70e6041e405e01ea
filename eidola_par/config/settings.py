"""The whole experiment, validated."""

import itertools
import typing
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, WrapValidator

from eidola_par.config import presets, units
from eidola_par.config.document import Document
from eidola_par.config.fields import AnyCase, Count, GpuList, Name, Section, Time, Whole
from eidola_par.config.gpu import SYNC_KEYS
from eidola_par.config.steps import Step
from eidola_par.config.system import System
from eidola_par.config.variability import Variability
from eidola_par.errors import Key, SettingError, suggest


def parse_interval(value: Any) -> int | str:
    word = str(value).replace(" ", "").lower()
    if word in ("auto", "1cycle"):
        return word
    if (interval_ps := units.parse_time_ps(value)) == 0:
        raise ValueError("the interval must be above zero")
    return interval_ps


def _or_none(value: Any, read_gpus: Callable[[Any], Any]) -> Any:
    return () if value == [] or str(value).lower() == "none" else read_gpus(value)


class Simulation(Section):
    fidelity: Annotated[Literal["auto", "packet", "train"], AnyCase] = "auto"
    train_packets: Count | None = Field(default=None, ge=2, le=1 << 24)
    time_limit_ps: Time = Field(default=units.LONGEST_PS, alias="time_limit", ge=1)
    detailed_gpus: Annotated[GpuList | None, WrapValidator(_or_none)] = None


class Isolation(Section):
    gpus: GpuList
    path: Path
    delay_ps: Time = Field(default=0, alias="delay")


class Output(Section):
    interval: Annotated[int | str, BeforeValidator(parse_interval)] = "auto"
    detail: bool = False
    critical_path: bool | None = None
    writer: Annotated[Literal["auto", "serial", "mpio"], AnyCase] = "auto"


class Job(Section):
    name: Name
    gpus: Count
    start_ps: Time = Field(default=0, alias="start")


class Scheduling(Section):
    placement: Annotated[Literal["packed", "spread", "random", "pool"], AnyCase] = "packed"
    every_ps: Time = Field(default=100_000_000, alias="every", ge=1000)


class Settings(Section):
    seed: Whole = Field(default=0, ge=0, lt=1 << 63)
    system: System
    workload: list[Step] = Field(min_length=1)
    jobs: list[Job] = Field(default_factory=list, max_length=10_000)
    scheduling: Scheduling = Field(default_factory=Scheduling)
    variability: Variability = Field(default_factory=Variability)
    isolate: Isolation | None = None
    simulation: Simulation = Field(default_factory=Simulation)
    output: Output = Field(default_factory=Output)


@dataclass
class Experiment:
    settings: Settings
    resolved: dict[str, Any]  # as a user would write it, with presets expanded
    written: dict[str, Any]  # as the user wrote it, with paths anchored

    def wrote(self, *key: str) -> bool:
        """Whether the user set this key, rather than a preset or a default."""
        section: Any = self.written
        for name in key:
            section = section.get(name) if isinstance(section, dict) else None
        return section is not None


def read_experiment(document: Document) -> Experiment:
    """Raises InputError for the first fault."""
    with document.locating():
        return _validate(document)


def _validate(document: Document) -> Experiment:
    written = presets.tidied(document)
    resolved = dict(written)
    if "system" in written:
        resolved["system"] = presets.expand(written["system"], ("system",))
    if isinstance(steps := written.get("workload"), list):
        resolved["workload"] = [
            presets.expand(step, ("workload", index)) for index, step in enumerate(steps)
        ]
    try:
        experiment = Experiment(Settings.model_validate(resolved), resolved, written)
    except ValidationError as error:
        # A misspelt key is also a missing one; the misspelling is the better thing to name.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise _explain(fault) from error
    _refuse_idle_settings(experiment)
    return experiment


def _refuse_idle_settings(experiment: Experiment) -> None:
    settings = experiment.settings
    sync, at = settings.system.gpu.sync, ("system", "gpu", "sync")
    for mode, keys in SYNC_KEYS.items():
        for key in keys:
            if key not in SYNC_KEYS[sync.mode] and experiment.wrote(*at, key):
                raise SettingError(f"this has an effect only with mode: {mode}", *at, key)
    if sync.wake == "one" and not sync.wake_ps:
        raise SettingError("this has an effect only with a wake_latency", *at, "wake")
    if experiment.wrote(*at, "log_poll") and not sync.capacity:
        raise SettingError("this has an effect only with a capacity", *at, "log_poll")
    if sync.longest_poll_ps < sync.poll_ps:
        raise SettingError("this must be at least `poll`", *at, "max_poll")
    if experiment.wrote("system", "network", "transport") and not settings.system.library:
        raise SettingError(
            "this has an effect only with a system.library", "system", "network", "transport"
        )
    _refuse_idle_host_settings(experiment)
    if experiment.wrote("scheduling") and not settings.jobs:
        raise SettingError("this has an effect only with jobs", "scheduling")
    if settings.isolate and settings.jobs:
        raise SettingError("this cannot be combined with jobs", "isolate")
    if settings.simulation.train_packets and settings.simulation.fidelity != "train":
        cause = "this has an effect only with fidelity: train"
        raise SettingError(cause, "simulation", "train_packets")


def _refuse_idle_host_settings(experiment: Experiment) -> None:
    for fabric, name in itertools.product(("node", "network"), ("lanes", "lane_rate", "coding")):
        link, at = (
            experiment.resolved["system"].get(fabric, {}).get("link", {}),
            ("system", fabric, "link"),
        )
        if experiment.wrote(*at, name) and "bandwidth" in link:
            raise SettingError("this has no effect beside a bandwidth", *at, name)
    if host := experiment.settings.system.host:
        for key, matters, needs in (
            ("nic.sr_iov_latency", host.nic.mode.startswith("sr"), "nic.mode: sr_iov"),
            ("nic.exit", host.nic.mode == "paravirtual", "nic.mode: paravirtual"),
            ("nic.rdma", host.nic.mode != "paravirtual", "another nic.mode"),
            ("cpu.copy", host.nic.bounces, "bounce buffers"),
            ("cpu.message", host.nic.bounces, "bounce buffers"),
            ("chunk", host.stages, "staging or bounce buffers"),
        ):
            if experiment.wrote("system", "host", *key.split(".")) and not matters:
                raise SettingError(
                    f"this has an effect only with {needs}", "system", "host", *key.split(".")
                )


def _sections_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [section for part in typing.get_args(annotation) for section in _sections_in(part)]


def _follow(location: tuple[str | int, ...]) -> tuple[Key, list[str]]:
    """The user's key for a location in the schema, and the keys allowed beside its last part."""
    key: list[str | int] = []
    sections: list[type[BaseModel]] = [Settings]
    allowed: list[str] = []
    for part in location:
        if len(sections) > 1 and isinstance(part, str):  # this part is the `kind`, not a key
            sections = [
                section
                for section in sections
                if part in typing.get_args(section.model_fields["kind"].annotation)
            ]
            continue
        key.append(part)
        if sections and isinstance(part, str):
            sections[0].model_rebuild()
            fields = {f.alias or name: f for name, f in sections[0].model_fields.items()}
            allowed = list(fields)
            sections = _sections_in(fields[part].annotation) if part in fields else []
    return tuple(key), allowed


def _explain(fault: Any) -> SettingError:
    key, allowed = _follow(fault["loc"])
    context, given = fault.get("ctx", {}), fault["input"]
    match fault["type"]:
        case "extra_forbidden":
            cause = f"unknown key; {suggest(key[-1], allowed)}"
        case "missing":
            cause = "this key is missing"
        case "union_tag_not_found":
            cause = "the key `kind` is missing"
        case "union_tag_invalid":
            kinds = context["expected_tags"].replace("'", "").split(", ")
            key = (*key, "kind")
            cause = f"unknown kind {context['tag']!r}; {suggest(context['tag'], kinds)}"
        case "value_error":
            cause = str(context["error"])
        case "model_type" | "model_attributes_type":
            cause = f"expected keys and values, not {given!r:.60}"
        case "too_short":
            cause = "this list is empty"
        case _:
            cause = f"{fault['msg'].replace('Input should', 'this must')}, not {given!r:.60}"
    return SettingError(cause, *key)
