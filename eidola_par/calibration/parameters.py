"""What a calibration may change, and within which physical bounds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from eidola_par.calibration.timing import Benchmark, Timing
from eidola_par.config.units import parse_size_bytes, parse_time_ps

Test = Callable[[Benchmark, Timing], bool]


@dataclass(frozen=True)
class Parameter:
    """The fit works on a number in which times are nearly linear: microseconds, MiB or slowness."""

    key: str  # under `system`
    unit: str
    least: float
    most: float
    scale: float  # how far it might plausibly be from where it starts
    matters: Test

    @property
    def nudge(self) -> float:
        """What a slope is measured over. A hop's time moves in whole polls, so times go far."""
        return 1.0 if self.unit == "us" else 0.03 * self.scale

    def number(self, system: dict[str, Any]) -> float:
        setting: Any = system
        for name in self.key.split("."):
            setting = (setting or {}).get(name)
        if self.unit == "us":
            return parse_time_ps(setting or "0us") / 1e6
        if self.unit == "MiB":
            return parse_size_bytes(setting or "16MiB") / 2**20
        return 1 / float(setting or 1)

    def setting(self, number: float) -> str | float:
        if self.unit == "MiB":
            return f"{round(number * 1024)}KiB"
        return f"{number:.3f}us" if self.unit else round(1 / number, 4)


def nested(values: dict[Parameter, float]) -> dict[str, Any]:
    """As settings under `system`."""
    system: dict[str, Any] = {}
    for parameter, value in values.items():
        section = system
        *parents, name = parameter.key.split(".")
        for parent in parents:
            section = section.setdefault(parent, {})
        section[name] = parameter.setting(value)
    return system


def _uses(*protocols: str) -> Test:
    return lambda _, timing: timing.protocol in protocols


def _crosses(_: Benchmark, timing: Timing) -> bool:
    return timing.servers > 1


def _flushes(_: Benchmark, timing: Timing) -> bool:
    return timing.servers > 1 and timing.protocol not in ("ll", "ll128")


def _rings_servers(_: Benchmark, timing: Timing) -> bool:
    return timing.servers > 1 and timing.algorithm == "ring"


def _has_slices(_: Benchmark, timing: Timing) -> bool:
    return timing.algorithm in ("tree", "nvls") or timing.protocol == "p2p"


_STEP_SCALES_US = {"ll": 1, "ll128": 2, "simple": 4, "nvls": 8, "p2p": 4}
PARAMETERS = [
    Parameter("library.launch", "us", 1, 100, 7, lambda *_: True),
    Parameter("library.thread_launch", "us", 0, 30, 4, lambda b, _: b.launch == "single_thread"),
    *(Parameter(f"library.{p}.step", "us", 0, 60, s, _uses(p)) for p, s in _STEP_SCALES_US.items()),
    Parameter("library.ll.efficiency", "", 2, 25, 2, _uses("ll")),  # half of its bytes are flags
    Parameter("library.ll128.efficiency", "", 128 / 120, 4, 0.4, _uses("ll128")),
    Parameter("library.simple.efficiency", "", 1, 4, 0.3, _uses("simple")),
    Parameter("library.nvls.efficiency", "", 1, 4, 0.3, _uses("nvls")),
    Parameter("library.p2p.efficiency", "", 1, 4, 0.3, _uses("p2p")),
    Parameter("library.slice", "MiB", 0.25, 64, 8, _has_slices),
    Parameter("network.transport.step", "us", 0, 100, 7, _crosses),
    Parameter("network.transport.rendezvous", "us", 0, 100, 7, _crosses),
    Parameter("network.transport.flush", "us", 0, 100, 7, _flushes),
    Parameter("network.transport.ring_step", "us", 0, 30, 3, _rings_servers),
    Parameter("network.transport.efficiency", "", 1, 4, 0.2, _crosses),
]
