"""The program that all GPUs share, and the builder that workloads add to."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eidola_par.config.settings import Settings
from eidola_par.errors import SettingError, suggest
from eidola_par.topology.graph import Topology
from eidola_par.workload.isa import (
    ARGUMENTS,
    DISTRIBUTION,
    FIRST_CALL_FLAG,
    FIRST_READ_FLAG,
    INSTRUCTION,
    NO_LABEL,
    ROUTINE,
    SHARES_PER_UNIT,
    Family,
)
from eidola_par.workload.jobs import Job
from eidola_par.workload.routine import Routine

MOST_CALLS = 1 << 23
_MOST_SAMPLED_PEERS = 64

# Messages that a workload expects to send; `count` of them, or a sample that stands for as many.
# `steady` ones follow each other over links that their collective does not otherwise use.
TRAFFIC = np.dtype(
    [(name, "i8") for name in ("source", "target", "tag", "bytes", "steady")] + [("count", "f8")]
)
CALL = np.dtype(
    [("op", "S16"), ("algorithm", "S32"), ("protocol", "S8")]
    + [(name, "i8") for name in ("bytes", "group_size", "step", "recorded_ps")]
)
ACCOUNT = np.dtype([("step", "i8"), ("name", "S16"), ("total", "i8")])
NOT_RECORDED = -1


def table(*columns: Any) -> np.ndarray:
    """Rows of integers, from columns that are arrays or single numbers."""
    return np.stack(np.broadcast_arrays(*map(np.atleast_1d, columns)), axis=-1).astype(np.int64)


def lanes(gpus: Any, routine: Routine, *arguments: Any) -> np.ndarray:
    """Lanes for a step to start: a row of GPU, routine and arguments for each."""
    return table(gpus, routine.number, *arguments, *[0] * (ARGUMENTS - len(arguments)))


@dataclass
class Program:
    instructions: np.ndarray
    routines: np.ndarray
    constants: np.ndarray
    roots: np.ndarray  # GPU, routine and job of the lane that runs each stream
    jobs: list[Job]  # one with no name, if the settings have none
    step_exits: np.ndarray  # how many GPUs run each step
    most_lanes: int  # that one step starts
    labels: list[str]
    flags: np.ndarray  # those with names: the flag, its label, and whether the user named it
    calls: np.ndarray
    accounts: np.ndarray  # sums that lanes add to, as they stand before the run
    traffic: np.ndarray
    signals: np.ndarray  # source, target and delay of each control signal between GPUs
    in_turn: np.ndarray  # pairs of GPUs that are seldom busy at the same instant
    overlaps: bool  # whether steps or streams can send at the same time
    notes: list[str]
    recorded_ps: dict[int, int]  # by step, for traces
    detailed: np.ndarray  # by GPU: whether its memory and compute units are simulated
    distributions: np.ndarray
    samples: np.ndarray
    jitter: int | None  # the distribution that scales each compute
    slowdowns: np.ndarray

    @property
    def job_of_step(self) -> np.ndarray:
        numbers = np.zeros(len(self.step_exits), np.int64)
        for number, job in enumerate(self.jobs):
            numbers[job.steps] = number
        return numbers

    def roots_of(self, *jobs: int) -> np.ndarray:
        return self.roots[np.isin(self.roots[:, 2], jobs)]


@dataclass
class Builder:
    settings: Settings
    topology: Topology
    step: int = 0
    overlaps: bool = False
    proving: bool = False
    notes: list[str] = field(default_factory=list)
    recorded_ps: dict[int, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.job = Job("", [], np.arange(self.topology.gpus))
        self._routines: list[Routine] = []
        self._constants = np.zeros(1024, np.int64)
        self._constant_count = self._call_count = self._flag_count = self._call_flags = 0
        self._labels: dict[str, int] = {}
        self._flag_names: dict[int, int] = {}
        self._accounts: dict[tuple[int, str], tuple[int, int]] = {}
        self._users_flags: set[int] = set()
        self._calls: list[tuple[tuple[Any, ...], int]] = []
        self._shared: dict[Hashable, Any] = {}
        self._distributions: list[tuple[Any, ...]] = []
        self._samples = [np.zeros(0)]
        self.detailed = np.arange(self.topology.eidolons) >= self.topology.gpus
        self.collectives: list[Any] = []
        self.uses: Counter[Any] = Counter()  # of collectives whose traffic is yet to be declared
        self.traffic = [np.zeros(0, TRAFFIC)]
        self.signals = [np.zeros((0, 3), np.int64)]
        self.in_turn = [np.zeros((0, 2), np.int64)]

    def routine(self, arguments: int = 0, name: str | None = None, quiet: bool = False) -> Routine:
        label = NO_LABEL if name is None else self.label(name)
        quiet = quiet and not self.settings.output.detail
        self._routines.append(Routine(len(self._routines), arguments, label, quiet))
        return self._routines[-1]

    def shared(self, make: Callable[..., Any], *arguments: Hashable) -> Any:
        """`make(self, *arguments)`, made only once."""
        key = (make, *arguments)
        if key not in self._shared:
            self._shared[key] = make(self, *arguments)
        return self._shared[key]

    def constants(self, values: Any) -> int:
        """Stores integers for routines to `load`, and returns the index of the first."""
        values, first = np.asarray(values, np.int64).ravel(), self._constant_count
        self._constant_count += len(values)
        if self._constant_count > len(self._constants):
            self._constants = np.r_[
                self._constants[:first], np.zeros(first + 2 * len(values), np.int64)
            ]
        self._constants[first : self._constant_count] = values
        return first

    def constant_at(self, indices: Any) -> Any:
        return self._constants.take(indices, mode="clip")

    def label(self, text: str) -> int:
        return self._labels.setdefault(text, len(self._labels))

    def flag(self, name: str) -> int:
        """The flag that users call by this name, in any step of this job."""
        flag = self.shared(Builder._flag_of_job, name, self.job.name)
        self._users_flags.add(flag)
        return flag

    def _flag_of_job(self, name: str, _job: str) -> int:
        return self.private_flag(name)

    def private_flag(self, name: str) -> int:
        flag = self.unnamed_flags(1)
        self._flag_names[flag] = self.label(name)
        return flag

    def unnamed_flags(self, count: int) -> int:
        self._flag_count += count
        if self._flag_count > FIRST_READ_FLAG:
            raise SettingError(f"past the limit of {FIRST_READ_FLAG:,} flags in a run")
        return self._flag_count - count

    def account(self, name: str, start: int = 0) -> int:
        """Numbers a sum of this step, for routines to `count` in."""
        if start >= 1 << 62:
            raise SettingError("this step would take far longer than the limit of simulated time")
        return self._accounts.setdefault((self.step, name), (len(self._accounts), start))[0]

    def distribution(self, family: Family, mean: float, spread: float) -> int:
        """Numbers a distribution for routines to `draw` from. Each has its own random stream."""
        self._distributions.append((family, mean, spread, 0, 0))
        return len(self._distributions) - 1

    def sampled(self, samples: np.ndarray) -> int:
        first = sum(map(len, self._samples))
        self._samples.append(samples)
        self._distributions.append((Family.SAMPLES, 1, 0, first, len(samples)))
        return len(self._distributions) - 1

    def in_detail(self, gpus: np.ndarray) -> np.ndarray:
        """Asks for work-group detail on some GPUs, and returns which of them get it."""
        chosen = self.settings.simulation.detailed_gpus
        self.detailed[gpus] = True if chosen is None else np.isin(gpus, chosen)
        return self.detailed[gpus]

    def shares(self, gpus: np.ndarray, occupancy: int) -> np.ndarray:
        """What a work-group takes of a compute unit on each GPU: nothing without detail."""
        limited = self.settings.system.gpu.compute_units is not None
        return self.in_detail(gpus) * limited * (SHARES_PER_UNIT // occupancy)

    def existing(self, gpus: tuple[int, ...] | None, *key: str | int) -> np.ndarray:
        """The GPUs that a setting names, or all. A job numbers its own from 0."""
        own = self.job.gpus
        if gpus and not 0 <= min(gpus) <= max(gpus) < len(own):
            owner, stray = (
                "job" if self.job.name else "system",
                max(gpus, key=lambda gpu: (gpu < 0, gpu)),
            )
            raise SettingError(f"there is no GPU {stray}: the {owner} has {len(own)}", *key)
        return own if gpus is None else own[list(gpus)]

    def hosts_named(self, name: str, gpus: np.ndarray, *key: str) -> np.ndarray:
        """For each GPU, its own socket's `host`, or one of its server by name: `host1` or `pool`."""
        topology = self.topology
        hosts = np.arange(topology.gpus, topology.eidolons)
        if name == "host" and len(hosts):
            return topology.homes[gpus]
        names = [topology.names[host].rpartition(".")[2] for host in hosts]
        if name not in names:
            advice = suggest(name, dict.fromkeys(["host", *names])) if names else "see system.host"
            raise SettingError(f"the system has no {name!r}; {advice}", *key)
        return hosts[np.array(names) == name][topology.nodes["server"][gpus]]

    def by_gpu(self, gpus: np.ndarray, values: Any) -> int:
        """Stores a value for each of some GPUs. Add a GPU's number to the index that this returns."""
        values_at = np.zeros(gpus.max() + 1 - gpus.min(), np.int64)
        values_at[gpus - gpus.min()] = values
        return self.constants(values_at) - int(gpus.min())

    def calls(
        self, op: str, algorithm: str, protocol: str, size_bytes: int, group_size: int, **more: int
    ) -> int:
        """Numbers `count` calls of a collective, and returns the first."""
        count, recorded_ps = more.get("count", 1), more.get("recorded_ps", NOT_RECORDED)
        self._calls.append(
            (
                (op, algorithm.encode(), protocol, size_bytes, group_size, self.step, recorded_ps),
                count,
            )
        )
        self._call_count += count
        if self._call_count > MOST_CALLS:
            raise SettingError(f"past the limit of {MOST_CALLS:,} collective calls in a run")
        return self._call_count - count

    def expect(
        self, source: Any, target: Any, size_bytes: Any, count: Any = 1, tag: Any = 0,
        steady: bool = False,
    ) -> None:  # fmt: skip
        """Declares traffic, so that paths are checked and the partition is balanced."""
        columns = np.broadcast_arrays(source, target, tag, size_bytes, steady, count)
        rows = np.zeros(columns[0].size, TRAFFIC)
        for name, column in zip(TRAFFIC.names or (), columns, strict=True):
            rows[name] = column.ravel()
        self.traffic.append(rows[(rows["source"] != rows["target"]) & (rows["count"] > 0)])

    def expect_collectives(self) -> None:
        for call, uses in self.uses.items():
            for source, target, size_bytes, count, tag in call.traffic:
                self.expect(source, target, size_bytes, count * uses, tag, call.is_steady)
        self.collectives += self.uses
        self.uses.clear()

    def call_flags(self, count: int) -> int:
        """Flags for collectives, counted from FIRST_CALL_FLAG. Long-finished calls' are used again."""
        self._call_flags += count
        return (self._call_flags - count) % FIRST_CALL_FLAG

    def expect_all_pairs(
        self, gpus: np.ndarray, size_bytes: int, count: Any, steady: bool = False
    ) -> None:
        """`count` messages from each GPU to each other, sampled if there are many."""
        peers = len(gpus) - 1
        shifts = np.linspace(1, peers, min(peers, _MOST_SAMPLED_PEERS)).round().astype(int)
        targets = gpus[(np.arange(len(gpus)) + shifts[:, None]) % len(gpus)]
        self.expect(gpus, targets, size_bytes, count * peers / max(len(shifts), 1), steady=steady)

    def finish(self, **more: Any) -> Program:
        code: list[list[int]] = []
        routines = np.zeros(len(self._routines), ROUTINE)
        for routine in self._routines:
            routines[routine.number] = len(code), routine.label, routine.quiet
            code += routine.finished()
        rows = np.array(code, np.int64)
        instructions = np.zeros(len(rows), INSTRUCTION)
        instructions["code"], instructions["from_registers"] = rows[:, 0], rows[:, 1]
        instructions["operands"] = rows[:, 2:]
        named = [(*pair, pair[0] in self._users_flags) for pair in self._flag_names.items()]
        flags = np.array(named, np.int64).reshape(-1, 3)
        calls = np.array([row for row, _ in self._calls], CALL)
        return Program(
            instructions=instructions, routines=routines, labels=list(self._labels), flags=flags,
            constants=self._constants[: self._constant_count].copy(),
            calls=calls.repeat([count for _, count in self._calls]),
            accounts=np.array([(*key, start) for key, (_, start) in self._accounts.items()], ACCOUNT),
            traffic=np.concatenate(self.traffic), signals=np.concatenate(self.signals),
            in_turn=np.concatenate(self.in_turn), overlaps=self.overlaps, notes=self.notes,
            recorded_ps=self.recorded_ps,
            detailed=self.detailed, distributions=np.array(self._distributions, DISTRIBUTION),
            samples=np.concatenate(self._samples), **more,
        )  # fmt: skip
