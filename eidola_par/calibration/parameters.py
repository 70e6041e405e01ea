"""What a calibration may change, and within which physical bounds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from eidola_par.calibration.timing import Benchmark, Timing
from eidola_par.config.units import parse_size_bytes, parse_time_ps


@dataclass(frozen=True)
class Parameter:
    """The fit works on a number in which times are nearly linear: microseconds, MiB or slowness."""

    key: str  # under `system`
    unit: str
    least: float
    most: float
    scale: float  # how far it might plausibly be from where it starts
    matters: Callable[[Benchmark, Timing], bool]

    def number(self, setting: Any) -> float:
        if self.unit == "us":
            return parse_time_ps(setting or "0us") / 1e6
        return (
            parse_size_bytes(setting or "16MiB") / 2**20
            if self.unit == "MiB"
            else 1 / float(setting or 1)
        )

    def setting(self, number: float) -> str | float:
        if self.unit == "MiB":
            return f"{round(number * 1024)}KiB"
        return f"{number:.3f}us" if self.unit else round(1 / number, 4)


def _uses(protocol: str) -> Callable[[Benchmark, Timing], bool]:
    return lambda _, timing: timing.protocol == protocol


def _crosses(
    test: Callable[[Timing], bool] = lambda _: True,
) -> Callable[[Benchmark, Timing], bool]:
    return lambda _, timing: timing.servers > 1 and test(timing)


_STEP_SCALES_US = {"ll": 1, "ll128": 3, "simple": 6, "nvls": 15, "p2p": 8}

PARAMETERS = [
    Parameter("library.launch", "us", 1, 100, 20, lambda *_: True),
    Parameter("library.thread_launch", "us", 0, 30, 3, lambda b, _: b.launch == "single_thread"),
    *(Parameter(f"library.{p}.step", "us", 0, 60, s, _uses(p)) for p, s in _STEP_SCALES_US.items()),
    Parameter("library.ll.efficiency", "", 2, 25, 2, _uses("ll")),  # half of its bytes are flags
    Parameter("library.ll128.efficiency", "", 128 / 120, 4, 0.4, _uses("ll128")),
    *(
        Parameter(f"library.{p}.efficiency", "", 1, 4, 0.3, _uses(p))
        for p in ("simple", "nvls", "p2p")
    ),
    Parameter("library.slice", "MiB", 0.25, 64, 10, lambda _, t: t.algorithm in ("tree", "nvls")),
    Parameter("network.transport.step", "us", 0, 100, 15, _crosses()),
    Parameter("network.transport.rendezvous", "us", 0, 100, 15, _crosses()),
    Parameter(
        "network.transport.flush",
        "us",
        0,
        100,
        15,
        _crosses(lambda t: t.protocol not in ("ll", "ll128")),
    ),
    Parameter(
        "network.transport.ring_step", "us", 0, 30, 3, _crosses(lambda t: t.algorithm == "ring")
    ),
    Parameter("network.transport.efficiency", "", 1, 4, 0.2, _crosses()),
]
