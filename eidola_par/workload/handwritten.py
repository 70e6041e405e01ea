"""The `program` step: lanes that the user writes op by op."""

import re
from collections import Counter

import numpy as np

from eidola_par.config.steps import Operation, ProgramStep, Read, Write
from eidola_par.errors import SettingError
from eidola_par.workload.isa import NO_FLAG
from eidola_par.workload.program import Builder, lanes
from eidola_par.workload.routine import GPU, Operand, Register, load

_DEEPEST_REPEAT = 6
_MOST_TURNS = 10**12


def program_step(builder: Builder, step: ProgramStep, gpus: np.ndarray) -> np.ndarray:
    numbers = step.gpus or range(len(gpus))
    positions = {gpu: position for position, gpu in enumerate(numbers)}
    members = builder.constants(gpus)
    started = []
    for index, lane in enumerate(step.lanes):
        try:
            if outside := set(lane.gpu) - positions.keys():
                raise SettingError(f"GPU {min(outside)} is not among this step's GPUs", "gpu")
            own = np.array([positions[gpu] for gpu in lane.gpu])
            name = lane.name or f"lane {index}"
            writer = _LaneWriter(builder, name, gpus, members, own)
            writer.block(lane.ops, [], Counter(), lane.workgroups or 1)
            if "occupancy" in lane.model_fields_set and not lane.workgroups:
                raise SettingError("this has an effect only with workgroups", "occupancy")
        except SettingError as error:
            raise error.under("lanes", index) from None
        if lane.workgroups:
            shares = builder.shares(gpus[own], lane.occupancy)
            launcher = builder.routine(4, f"launcher of {name}")
            position, workgroups, share, routine = launcher.arguments
            with launcher.loop(0, workgroups) as workgroup:
                launcher.dispatch(workgroup, share, routine, position)
            call = (own, lane.workgroups, shares, writer.code.number)
            started.append(lanes(gpus[own], launcher, *call))
        else:
            started.append(lanes(gpus[own], writer.code, own))
    return np.concatenate(started)


def _waits(ops: list[Operation]) -> Counter[str]:
    """How many arrivals on each flag one pass over the ops waits for."""
    counts: Counter[str] = Counter()
    for op in ops:
        if op.wait:
            counts[op.wait.flag] += op.wait.count
        elif op.repeat:
            counts.update({f: n * op.repeat.times for f, n in _waits(op.repeat.ops).items()})
    return counts


class _LaneWriter:
    def __init__(
        self, builder: Builder, name: str, gpus: np.ndarray, members: int, own: np.ndarray
    ) -> None:
        self.builder, self.gpus, self.members, self.own = builder, gpus, members, own
        self.code = builder.routine(1, name)

    def block(
        self, ops: list[Operation], loops: list[tuple[Register, Counter[str]]],
        waited: Counter[str], turns: int,
    ) -> None:  # fmt: skip
        """`waited` counts arrivals up to here on the first turn of each enclosing loop."""
        for index, op in enumerate(ops):
            try:
                self._operation(op, loops, waited, turns)
            except SettingError as error:
                raise error.under("ops", index) from None
            waited = waited + _waits([op]) if op.wait or op.repeat else waited

    def _operation(
        self, op: Operation, loops: list[tuple[Register, Counter[str]]], waited: Counter[str],
        turns: int,
    ) -> None:  # fmt: skip
        code, builder, own = self.code, self.builder, self.gpus[self.own]
        if op.compute:
            code.compute(op.compute.time_ps, builder.label(op.compute.label))
        elif op.load or op.store:
            builder.in_detail(own)
            label = builder.label("load" if op.load else "store")
            code.compute(0, label, op.load or 0, op.store or 0)
        elif op.write:
            peer, peers = self._peer(op.write, "write", "to")
            flag = builder.flag(op.write.flag) if op.write.flag else NO_FLAG
            code.write(peer, op.write.size_bytes, flag, op.write.address)
            builder.expect(own, peers, op.write.size_bytes, turns)
        elif op.read:
            peer, peers = self._peer(op.read, "read", "from")
            code.read(peer, op.read.size_bytes, address=op.read.address)
            builder.expect(peers, own, op.read.size_bytes, turns)
        elif op.wait:
            name = op.wait.flag
            earlier = (turn * each[name] for turn, each in loops if each[name])
            code.wait(builder.flag(name), sum(earlier, waited[name] + op.wait.count))
        elif op.repeat:
            if len(loops) == _DEEPEST_REPEAT or turns * op.repeat.times > _MOST_TURNS:
                cause = f"past the limit of {_DEEPEST_REPEAT} levels or {_MOST_TURNS:.0e} turns"
                raise SettingError(cause, "repeat")
            try:
                with code.loop(0, op.repeat.times) as turn:
                    inner = [*loops, (turn, _waits(op.repeat.ops))]
                    self.block(op.repeat.ops, inner, waited, turns * op.repeat.times)
            except SettingError as error:
                raise error.under("repeat") from None

    def _peer(self, transfer: Write | Read, *key: str) -> tuple[Operand, np.ndarray | int]:
        """A GPU, a host, or `self+k` counted round the step's GPUs: for the code, and by lane."""
        text, own = transfer.peer, self.gpus[self.own]
        words = text.lower().replace(" ", "")
        if words.startswith(("host", "pool")):
            hosts = self.builder.hosts_named(words, own, *key)
            return load(GPU + self.builder.by_gpu(own, hosts)), hosts
        if transfer.address:
            raise SettingError("this has an effect only in a host or a pool", key[0], "address")
        words = {"next": "self+1", "previous": "self-1"}.get(words, words)
        if relative := re.fullmatch(r"self([+-]\d{1,9})?", words):
            shift, count = int(relative[1] or 0), len(self.gpus)
            peer = load((self.code.arguments[0] + shift) % count + self.members)
            return peer, self.gpus[(self.own + shift) % count]
        total = len(self.builder.job.gpus)
        if not words.isdecimal() or int(words) >= total:
            cause = f"{text!r} is not a GPU from 0 to {total - 1}, next, previous or self+N"
            raise SettingError(cause, *key)
        return (gpu := int(self.builder.job.gpus[int(words)])), gpu
