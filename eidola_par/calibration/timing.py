"""The time of one collective on one machine, with no result file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from eidola_par.engine import jit
from eidola_par.engine.ranks import Ranks
from eidola_par.errors import InputError
from eidola_par.models import loop
from eidola_par.plan import make_plan
from eidola_par.playing import play_unrecorded, share_of, windows_of

_PART_GRAIN_BYTES = 16
_SPLIT_OPS = ("all_gather", "reduce_scatter", "alltoall")


@dataclass(frozen=True)
class Benchmark:
    """What nccl-tests is told, and where it runs."""

    op: str
    system: str  # a preset or a file
    gpus: int
    launch: str = "process"
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def config(self, size_bytes: int) -> dict[str, Any]:
        launched = {} if self.launch == "process" else {"library": {"launched_by": self.launch}}
        return {
            "system": {"preset": self.system, "gpus": self.gpus, **launched},
            "workload": [{"kind": "collective", "op": self.op, "size": size_bytes}],
            "output": {"critical_path": False, "interval": "100h"},
        }

    def moved_bytes(self, size_bytes: int) -> int:
        """nccl-tests rounds each GPU's part down."""
        grain_bytes = self.gpus * _PART_GRAIN_BYTES if self.op in _SPLIT_OPS else 1
        return size_bytes // grain_bytes * grain_bytes

    @property
    def bus_factor(self) -> float:
        phases = {"all_reduce": 2} | dict.fromkeys(_SPLIT_OPS, 1)
        return phases[self.op] * (self.gpus - 1) / self.gpus if self.op in phases else 1


@dataclass
class Timing:
    time_us: float
    algorithm: str
    protocol: str
    servers: int


def time_collective(
    benchmark: Benchmark, size_bytes: int, changes: Mapping[str, Any] = {}, say: Any = print
) -> Timing:
    plan = make_plan(
        benchmark.config(max(size_bytes, 1)), {**benchmark.overrides, **changes}, cheap_hops=0
    )
    share = share_of(plan, 0)
    play_unrecorded(
        share, windows_of(plan, share, jit.load(loop.advance, share.state, say), Ranks())
    )
    times, call = share.state.call_times[0], plan.program.calls[0]
    if times["exits"] < call["group_size"]:
        raise InputError(
            f"{benchmark.op} of {size_bytes:,} B did not finish; `eidola run` says why"
        )
    return Timing(
        int(times["last_exit_ps"] - times["last_entry_ps"]) / 1e6, call["algorithm"].decode(),
        call["protocol"].decode(), int(plan.topology.nodes["server"].max()) + 1,
    )  # fmt: skip
