"""Collectives as eidolon programs. Sizes mean what they mean to nccl-tests."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from eidola_par.config.steps import CollectiveStep
from eidola_par.errors import SettingError
from eidola_par.workload.isa import FIRST_CALL_FLAG, FLAGS_PER_CALL, Activity
from eidola_par.workload.program import Builder, lanes
from eidola_par.workload.routine import NOW, Operand, Routine, load, minimum

ROOTED = ("broadcast", "reduce")
_PHASES = {"all_reduce": 2, "all_gather": 1, "reduce_scatter": 1, "alltoall": 1}
_SLICE_BYTES = 512 << 10  # a slot of NCCL's Simple protocol
_LEAST_CHANNEL_BYTES = 32 << 10  # NCCL drops channels below 512 threads x 64 B each
_MOST_CHANNELS = 32


@dataclass
class Group:
    """GPUs that communicate, the root first.

    Its constants are the size, the members, and for each ring the next GPU and the place in the
    ring of each member.
    """

    members: np.ndarray
    successors: np.ndarray  # by ring and member
    address: int
    is_mesh: bool


def _group(builder: Builder, members: tuple[int, ...]) -> Group:
    gpus = np.array(members)
    nodes = builder.topology.nodes[gpus]
    by_server = defaultdict(list)
    for position, server in enumerate(nodes["server"].tolist()):
        by_server[server].append(position)
    servers = [np.array(positions) for positions in by_server.values()]
    rings = min(*map(len, servers), _MOST_CHANNELS) if len(servers) > 1 else 1
    tables = np.zeros((rings, 2, len(gpus)), np.int64)
    for ring in range(rings):
        order = np.concatenate([_path(own, ring) if rings > 1 else own for own in servers])
        order = np.roll(order, -int(order.argmin()))
        tables[ring, 0, order] = gpus[np.roll(order, -1)]
        tables[ring, 1, order] = np.arange(len(gpus))
    address = builder.constants(np.r_[len(gpus), gpus, tables.ravel()])
    is_mesh = nodes["mesh"][0] >= 0 and (nodes["mesh"] == nodes["mesh"][0]).all()
    return Group(gpus, tables[:, 0], address, bool(is_mesh))


def _path(positions: np.ndarray, ring: int) -> np.ndarray:
    """A zigzag through a server: each ring has its own adapters and, in a mesh, its own links."""
    turn = np.arange(len(positions))
    return positions[(ring + np.where(turn % 2, (turn + 1) // 2, -turn // 2)) % len(positions)]


@dataclass
class Collective:
    """One operation on one group, ready to be called with any size."""

    builder: Builder
    op: str
    algorithm: str
    group: Group

    @classmethod
    def of(cls, builder: Builder, op: str, algorithm: str, gpus: tuple[int, ...]) -> "Collective":
        if len(gpus) < 2:
            raise SettingError("this step needs at least two GPUs", "gpus")
        group = builder.shared(_group, gpus)
        if algorithm == "auto":
            algorithm = "direct" if group.is_mesh or op in ("alltoall", "sendrecv") else "ring"
        return cls(builder, op, algorithm, group)

    @property
    def routine(self) -> Routine:
        """Takes the first call, the bytes, the group, the position, the channels and the calls."""
        return self.builder.shared(_caller, self.op, self.algorithm)

    @property
    def _uses_rings(self) -> bool:
        return self.algorithm == "ring" and self.op not in ("alltoall", "sendrecv")

    def channels(self, size_bytes: int) -> int:
        most = len(self.group.successors) if self._uses_rings else 1
        return max(1, min(most, size_bytes // _LEAST_CHANNEL_BYTES))

    def expect(self, size_bytes: int, calls: int) -> None:
        members, expect = self.group.members, self.builder.expect
        count, channels = len(members), self.channels(size_bytes)
        if self._uses_rings:
            targets, tags = self.group.successors[:channels], np.arange(channels)[:, None]
            share = size_bytes // channels
            if self.op in ROOTED:
                slices = calls * -(-share // _SLICE_BYTES) * (count - 1) / count
                expect(
                    members, targets, min(share, _SLICE_BYTES), slices, tags, steady=channels == 1
                )
            else:
                steps = calls * _PHASES[self.op] * (count - 1)
                expect(members, targets, share // count, steps, tags, steady=channels == 1)
        elif self.op == "sendrecv":
            expect(members, np.roll(members, -1), size_bytes, calls)
        elif self.op == "broadcast":
            expect(members[0], members, size_bytes, calls, steady=self.group.is_mesh)
        elif self.op == "reduce":
            expect(members, members[0], size_bytes, calls, steady=self.group.is_mesh)
        else:
            each = calls * _PHASES[self.op]
            self.builder.expect_all_pairs(members, size_bytes // count, each, self.group.is_mesh)

    def prepare(self, size_bytes: int, calls: int) -> int:
        """Declares some calls and their traffic, and returns the number of the first."""
        self.expect(size_bytes, calls)
        members = len(self.group.members)
        return self.builder.calls(self.op, self.algorithm, size_bytes, members, count=calls)

    def run(self, code: Routine, call: Operand, size_bytes: int, position: Operand) -> None:
        """Makes one call from another routine, and waits for it."""
        address, channels = self.group.address, self.channels(size_bytes)
        code.fork(self.routine.number, call, size_bytes, address, position, channels, 1)
        code.join()


def collective_step(builder: Builder, step: CollectiveStep, gpus: np.ndarray) -> np.ndarray:
    if step.root is not None:
        if step.op not in ROOTED:
            raise SettingError(f"this has no effect: {step.op} has no root", "root")
        if step.root not in gpus:
            raise SettingError(f"GPU {step.root} is not among this step's GPUs", "root")
        gpus = np.roll(gpus, -gpus.tolist().index(step.root))
    collective = Collective.of(builder, step.op, step.algorithm, tuple(gpus.tolist()))
    size = step.size_bytes
    call = collective.prepare(size, step.repeat)
    return lanes(
        gpus, collective.routine, call, size, collective.group.address, np.arange(len(gpus)),
        collective.channels(size), step.repeat,
    )  # fmt: skip


def _caller(builder: Builder, op: str, algorithm: str) -> Routine:
    code = builder.routine(6)
    first_call, size, group, position, channels, calls = code.arguments
    channel_code = _Channel(builder, op, algorithm).code
    with code.loop(first_call, first_call + calls) as call:
        since = code.let(NOW)
        code.hold(builder.settings.system.gpu.launch_ps)
        with code.loop(0, channels) as channel:
            flag = call * FLAGS_PER_CALL + channel * 2 + FIRST_CALL_FLAG
            share = _share(size, channel, channels)
            code.fork(channel_code.number, flag, share, group, position, channel)
        code.join()
        code.mark(since, Activity.COLLECTIVE, call)
    return code


def _share(size: Operand, part: Operand, parts: Operand) -> Operand:
    """The bytes of one part; all parts sum to the size exactly."""
    return (size + part) // parts


class _Channel:
    """The code of one channel of one collective."""

    def __init__(self, builder: Builder, op: str, algorithm: str) -> None:
        self.code = code = builder.routine(5, quiet=True)
        self.flag, self.size, self.group, self.position, self.channel = code.arguments
        self.count = code.let(load(self.group))
        self.step_ps = builder.settings.system.gpu.step_ps
        if op == "sendrecv":
            code.write(self._member(self.position + 1), self.size, self.flag)
            self._receive(1)
        elif op in ROOTED:
            (self._chain if algorithm == "ring" else self._star)(op)
        elif algorithm == "direct":
            self._direct(op)
        elif op == "alltoall":
            self._pairwise()
        else:
            self._ring(op)
        code.forget(self.flag)

    def _member(self, position: Operand) -> Operand:
        return load(self.group + 1 + position % self.count)

    def _receive(self, count: Operand, flag: Operand | None = None) -> None:
        self.code.wait(self.flag if flag is None else flag, count)
        self.code.hold(self.step_ps)

    def _place_in_ring(self) -> tuple[Operand, Operand]:
        """The next GPU, and how far this one is from the root."""
        entry = self.code.let(self.group + 1 + self.count * (self.channel * 2 + 1) + self.position)
        return self.code.let(load(entry)), self.code.let(load(entry + self.count))

    def _ring(self, op: str) -> None:
        code, count = self.code, self.count
        successor, place = self._place_in_ring()
        with code.loop(0, (count - 1) * _PHASES[op]) as step:
            chunk = _share(self.size, (place - step) % count, count)
            code.write(successor, chunk, self.flag, self.channel)
            self._receive(step + 1)
            code.drain()

    def _chain(self, op: str) -> None:
        """Slices stream along the ring, away from the root or towards it."""
        code, count = self.code, self.count
        successor, place = self._place_in_ring()
        place = code.let((place - 1) % count) if op == "reduce" else place
        with code.loop(0, self.size, _SLICE_BYTES) as offset:
            with code.when_less(0, place):
                self._receive(offset // _SLICE_BYTES + 1)
            with code.when_less(place, count - 1):
                code.drain()
                piece = minimum(self.size - offset, _SLICE_BYTES)
                code.write(successor, piece, self.flag, self.channel)

    def _star(self, op: str) -> None:
        code = self.code
        with code.when_less(self.position, 1):
            if op == "reduce":
                self._receive(self.count - 1)
            else:
                with code.loop(1, self.count) as peer:
                    code.write(self._member(peer), self.size, self.flag)
        with code.when_less(0, self.position):
            if op == "reduce":
                code.write(self._member(0), self.size, self.flag)
            else:
                self._receive(1)

    def _direct(self, op: str) -> None:
        """Each GPU sends every other its part, or gathers by sending its own part to all."""
        code, count = self.code, self.count
        for phase in range(_PHASES[op]):
            gathers = op == "all_gather" or phase == 1
            with code.loop(self.position + 1, self.position + count) as peer:
                part = _share(self.size, self.position if gathers else peer % count, count)
                code.write(self._member(peer), part, self.flag + phase)
            self._receive(count - 1, self.flag + phase)
            code.drain()
        code.forget(self.flag + 1)

    def _pairwise(self) -> None:
        """All-to-all in steps, each to the GPU one further round the ring."""
        code, count = self.code, self.count
        with code.loop(1, count) as shift:
            peer = code.let((self.position + shift) % count)
            code.write(self._member(peer), _share(self.size, peer, count), self.flag)
            self._receive(shift)
            code.drain()
