"""Follows every byte of a collective through its program, to prove that the right data arrives.

Writes land as late as their flags allow, in a seeded random order between pairs of GPUs, so a
missing wait shows up as wrong data.
"""

import bisect
import random
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from eidola_par.workload.collectives.call import OUTPUT, SCRATCH, Call
from eidola_par.workload.isa import MOST_IN_SWITCH, REGISTERS, Op
from eidola_par.workload.routine import ARITHMETIC

# Bytes hold a sum of terms. A term is a position, and how far its input lies from these bytes.
Terms = tuple[tuple[int, int], ...]
Run = tuple[int, int, Terms]


class _Memory:
    def __init__(self, position: int, size: int) -> None:
        self.starts: list[int] = [0, size]
        self.terms: list[Terms] = [((position, 0),), ()]

    def _split(self, at: int) -> int:
        index = bisect.bisect_right(self.starts, at)
        if self.starts[index - 1] == at:
            return index - 1
        self.starts.insert(index, at)
        self.terms.insert(index, self.terms[index - 1])
        return index

    def read(self, start: int, size: int, to: int | None = None) -> list[Run]:
        """The runs of a range, as they would be at offset `to`."""
        first, end, shift = (
            self._split(start),
            self._split(start + size),
            0 if to is None else to - start,
        )
        return [
            (
                self.starts[i] + shift,
                self.starts[i + 1] + shift,
                tuple((p, d - shift) for p, d in self.terms[i]),
            )
            for i in range(first, end)
        ]

    def write(self, runs: list[Run], add: bool) -> None:
        for start, end, terms in runs:
            for index in range(self._split(start), self._split(end)):
                self.terms[index] = tuple(sorted(self.terms[index] + terms)) if add else terms


class _Machine:
    def __init__(self, call: Call, constants: np.ndarray) -> None:
        self.call, self.constants = call, constants.tolist()
        self.position_of = {
            gpu: position for position, gpu in enumerate(call.group.members.tolist())
        }
        self.memories = [_Memory(position, call.size) for position in range(call.count)]
        self.flags: Counter[tuple[int, int]] = Counter()
        self.in_flight: dict[tuple[int, ...], deque[tuple[Any, ...]]] = defaultdict(deque)
        self.sums: dict[tuple[int, ...], list[list[Run]]] = defaultdict(list)

    def run(self, chance: random.Random) -> bool:
        """Whether every lane ended."""
        lanes = [
            self._lane(p, c) for p in range(self.call.count) for c in range(self.call.channels)
        ]
        waiting: dict[tuple[int, int], list[Iterator[tuple[int, int]]]] = defaultdict(list)
        while lanes or self.in_flight:
            while lanes:
                lane = lanes.pop()
                if flag := next(lane, None):
                    waiting[flag].append(lane)
            if self.in_flight:
                flow = chance.choice(list(self.in_flight))
                target, flag_number, runs, add = self.in_flight[flow].popleft()
                if not self.in_flight[flow]:
                    del self.in_flight[flow]
                self.memories[target].write(runs, add)
                self.flags[target, flag_number] += 1
                lanes = waiting.pop((target, flag_number), [])
        return not waiting

    def _lane(self, position: int, channel: int) -> Iterator[tuple[int, int]]:
        code, first_flag = (
            self.call.code.code,
            channel % self.call.flag_channels * self.call.flags_per_channel,
        )
        registers, pc = [0, first_flag, position, channel] + [0] * REGISTERS, 0
        described = 0, 0, 0
        while pc < len(code):
            op, mask, *raw = code[pc]
            a, b, c, *_ = values = [registers[v] if mask >> i & 1 else v for i, v in enumerate(raw)]
            pc += 1
            if op in ARITHMETIC:
                registers[a] = int(ARITHMETIC[Op(op)](b, c))
            elif op == Op.LOAD:
                registers[a] = self.constants[b]
            elif op == Op.SKIP_UNLESS_LESS:
                pc += 0 if a < b else c
            elif op == Op.DESCRIBE:
                described = a, b, c
            elif op in (Op.WRITE, Op.REDUCE, Op.MULTICAST):
                self._send(position, channel, op, *values[:4], *described)
            while op == Op.WAIT and self.flags[position, a] < b:
                yield position, a

    def _send(self, position: int, channel: int, op: int, *operands: int) -> None:
        gpu, size, flag, tag, offset, to, add = operands
        runs, gpus = self.memories[position].read(offset, size, to), [gpu]
        flow = position, channel
        if op == Op.MULTICAST:
            members = self.constants[tag + 1 : tag + 1 + self.constants[tag]]
            gpus = [member for member in members if self.position_of[member] != position]
        elif op == Op.REDUCE:
            (parts := self.sums[gpu, flag, tag]).append(runs)
            if len(parts) < tag % MOST_IN_SWITCH:
                return
            runs, flow = [run for part in parts for run in part], (-1, channel)
        for receiver in gpus:
            message = self.position_of[receiver], flag, runs, add
            self.in_flight[(*flow, receiver)].append(message)


def faults(call: Call, constants: np.ndarray, seed: int = 0) -> list[str]:
    """What is wrong with an algorithm, if anything."""
    machine = _Machine(call, constants)
    if not machine.run(random.Random(seed)):
        return ["it deadlocks: a lane waits for a flag that never rises"]
    found = (_fault(call, position, memory) for position, memory in enumerate(machine.memories))
    return [f"position {position} {fault}" for position, fault in enumerate(found) if fault]


def _fault(call: Call, position: int, memory: _Memory) -> str | None:
    count, size = call.count, call.size
    edges = [part * (size // count) + min(part, size % count) for part in range(count + 1)]
    everyone = tuple((source, 0) for source in range(count))
    if call.op in ("alltoall", "sendrecv"):
        wanted = dict.fromkeys(range(count), (edges[position], edges[position + 1]))
        if call.shares is not None:
            ends = call.shares.cumsum(axis=1)[:, position].tolist()
            wanted = {s: (end - int(call.shares[s, position]), end) for s, end in enumerate(ends)}
        wanted = {(position - 1) % count: (0, size)} if call.op == "sendrecv" else wanted
        return _missing(
            memory, {source: span for source, span in wanted.items() if source != position}
        )
    expected: dict[str, list[Run]] = {
        "all_reduce": [(0, size, everyone)],
        "reduce_scatter": [(edges[position], edges[position + 1], everyone)],
        "all_gather": [
            (edges[source], edges[source + 1], ((source, 0),)) for source in range(count)
        ],
        "broadcast": [(0, size, ((0, 0),))],
        "reduce": [(0, size, everyone)] * (position == 0),
    }
    for start, end, terms in expected[call.op]:
        for first, last, held in memory.read(start, end - start):
            if held != terms:
                have, want = ([source for source, _ in own] for own in (held, terms))
                return f"has at bytes {first} to {last} the data of {have}, not of {want}"
    return None


def _missing(memory: _Memory, wanted: dict[int, tuple[int, int]]) -> str | None:
    """An exchange may lay out its output as it likes."""
    held = defaultdict(list)
    for start, end, terms in memory.read(OUTPUT, SCRATCH - OUTPUT):
        if len(terms) == 1:
            held[terms[0][0]].append((start + terms[0][1], end + terms[0][1]))
    for source, (reached, end) in wanted.items():
        for first, last in sorted(held[source]):
            reached = last if first == reached else reached
        if reached != end:
            return f"lacks the data of {source} from byte {reached}"
    return None
