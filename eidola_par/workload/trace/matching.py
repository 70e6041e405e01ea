"""Matches the ranks of a job: that all are there, which kernels are one collective, and clocks."""

import itertools
import statistics
from collections import defaultdict
from dataclasses import dataclass

from eidola_par.config.units import LARGEST_BYTES, format_time
from eidola_par.errors import InputError
from eidola_par.workload.trace.recording import Communication, GpuOp, Recording

_BARRIERS = ("all_reduce", "all_gather", "reduce_scatter", "alltoall")  # a broadcast is none
_LEAST_CLOCK_ERROR_NS = 100_000  # ranks do leave a barrier tens of microseconds apart


@dataclass
class Match:
    """One call of a collective, with the kernel and the bytes of each member."""

    op: str
    ranks: tuple[int, ...]
    kernels: list[GpuOp]
    sizes_bytes: list[int]

    def uneven_sizes(self) -> tuple[tuple[int, ...], ...] | None:
        """The bytes from each member of an all-to-all to each, unless they are all alike."""
        if self.op != "alltoall":
            return None
        splits = [
            (k.communication and k.communication.splits) or (1,) * len(self.ranks)
            for k in self.kernels
        ]
        rows = zip(self.sizes_bytes, splits, strict=True)
        sizes = tuple(
            tuple(size * share // sum(shares) for share in shares) for size, shares in rows
        )
        return sizes if len({size for row in sizes for size in row}) > 1 else None

    @property
    def group(self) -> str:
        return ((call := self.kernels[0].communication) and call.group_name) or "all"

    @property
    def is_message(self) -> bool:
        return bool((call := self.kernels[0].communication) and call.op == "send")

    @property
    def recorded_ns(self) -> int:
        """The shortest kernel is the last rank's; the others were mostly waiting for it."""
        return min(kernel.end_ns - kernel.start_ns for kernel in self.kernels)


def by_rank(recordings: list[Recording]) -> list[Recording]:
    ordered = sorted(recordings, key=lambda recording: recording.rank)
    for other, recording in itertools.pairwise(ordered):
        if other.rank == recording.rank:
            cause = f"rank {recording.rank} is also in {other.path.name}; keep one trace a rank"
            raise InputError(cause, recording.path)
    if ordered[0].rank < 0:
        raise InputError(f"{ordered[0].rank} is no rank", ordered[0].path)
    return ordered


def world_size(recordings: list[Recording]) -> int:
    groups = [op.communication for r in recordings for op in r.ops if op.communication]
    return max(
        [max(own.rank + 1, own.world_size) for own in recordings]
        + [max(group.ranks) + 1 if group.ranks else group.group_size or 0 for group in groups]
    )


def _group_of_copy(recording: Recording, ranks: tuple[int, ...], world: int) -> tuple[int, ...]:
    """The group that stands to a copy as an evenly spaced one does to its original."""
    stride = ranks[1] - ranks[0] if len(ranks) > 1 else 1
    if recording.rank in ranks:
        return ranks
    first = recording.rank - recording.rank // stride % len(ranks) * stride
    own = tuple(range(first, first + stride * len(ranks), stride))
    if {a - b for a, b in zip(own, ranks, strict=True)} != {first - ranks[0]} or not 0 <= min(
        own
    ) <= max(own) < world:
        cause = f"cannot tell which group rank {recording.rank} has in place of {list(ranks)}"
        raise InputError(cause, recording.path)
    return own


def match_collectives(recordings: list[Recording]) -> list[Match]:
    """The members of a group call its collectives in the same order."""
    kernels = [(r, op, op.communication) for r in recordings for op in r.ops if op.communication]
    users: dict[str, set[int]] = defaultdict(set)
    for recording, _, call in kernels:
        users[call.group_name].add(recording.rank)
    everyone = tuple(range(len(recordings)))
    named = {name: tuple(sorted(ranks)) if name else everyone for name, ranks in users.items()}

    sequences: dict[tuple[object, ...], dict[int, list[tuple[GpuOp, Communication]]]] = {}
    for recording, kernel, call in kernels:
        ranks = call.ranks or named[call.group_name]
        if recording.origin != recording.rank:
            if call.op in ("send", "recv"):
                cause = f"rank {recording.origin} has a {call.op}, so rank {recording.rank} cannot copy it"
                raise InputError(cause, recording.path)
            ranks = _group_of_copy(recording, ranks, len(recordings))
        if recording.rank not in ranks or len(ranks) != (call.group_size or len(ranks)):
            cause = f"rank {recording.rank}: cannot tell the members of group {call.group_name!r}"
            raise InputError(cause, recording.path)
        if pairs := call.op in ("send", "recv"):
            ranks = _sender_and_receiver(recording, call, ranks)
        key = (call.group_name, ranks, pairs)
        if key not in sequences:
            sequences[key] = {rank: [] for rank in ranks}
        sequences[key][recording.rank].append((kernel, call))
    return [match for own in sequences.values() for match in _match(own, recordings)]


def _sender_and_receiver(
    recording: Recording, call: Communication, ranks: tuple[int, ...]
) -> tuple[int, int]:
    own = recording.rank
    others = [rank for rank in ranks if rank != own]
    if call.peer in range(len(ranks)) and call.peer is not None:
        others = [ranks[call.peer]]
    if len(others) != 1 or others[0] == own:
        raise InputError(f"rank {own}: a {call.op} does not say its peer", recording.path)
    return (own, others[0]) if call.op == "send" else (others[0], own)


def _match(
    calls_of: dict[int, list[tuple[GpuOp, Communication]]], recordings: list[Recording]
) -> list[Match]:
    ranks = tuple(calls_of)
    matches = []
    for index, members in enumerate(zip(*calls_of.values(), strict=False)):
        ops = ["broadcast" if c.op in ("send", "recv") else c.op for _, c in members]
        sizes = [
            c.size_bytes * (len(ranks) if c.op == "all_gather" and not c.gathered else 1)
            for _, c in members
        ]
        for rank, op, size in zip(ranks, ops, sizes, strict=True):
            if op != ops[0] or (size != sizes[0] and op != "alltoall"):
                raise InputError(
                    f"ranks disagree on collective {index + 1} of their group: rank {ranks[0]} has "
                    f"{ops[0]} of {sizes[0]:,} B, rank {rank} has {op} of {size:,} B",
                    recordings[rank].path,
                )
            if size > LARGEST_BYTES:
                raise InputError(f"a collective of {size:,} B is too large", recordings[rank].path)
        matches.append(Match(ops[0], ranks, [kernel for kernel, _ in members], sizes))
    for rank, calls in calls_of.items():
        if len(calls) > len(matches):
            short = min(ranks, key=lambda other: len(calls_of[other]))
            raise InputError(
                f"ranks disagree on their group's collectives: rank {rank} has {len(calls)}, rank "
                f"{short} has {len(matches)}; `steps` can select the steps that all ranks have",
                recordings[short].path,
            )
    return matches


def align_clocks(recordings: list[Recording], matches: list[Match]) -> list[str]:
    """Sets each rank's clock error from when it left barriers. Returns what was corrected."""
    gaps_ns: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for match in matches:
        if match.op in _BARRIERS:
            first, end_ns = match.ranks[0], match.kernels[0].end_ns
            for rank, kernel in zip(match.ranks[1:], match.kernels[1:], strict=True):
                gaps_ns[first][rank].append(kernel.end_ns - end_ns)
                gaps_ns[rank][first].append(end_ns - kernel.end_ns)
    notes = []
    placed: set[int] = set()
    for origin in range(len(recordings)):
        if origin in placed:
            continue
        errors_ns, reached = {origin: 0}, [origin]
        for rank in reached:
            for other, gaps in gaps_ns[rank].items():
                if other not in errors_ns:
                    errors_ns[other] = errors_ns[rank] + statistics.median_low(gaps)
                    reached.append(other)
        placed.update(reached)
        majority_ns = statistics.median_low(errors_ns.values())
        for rank in sorted(reached):
            if abs(error_ns := errors_ns[rank] - majority_ns) >= _LEAST_CLOCK_ERROR_NS:
                recordings[rank].clock_error_ns = error_ns
                side = "ahead of" if error_ns > 0 else "behind"
                notes.append(f"rank {rank} was {format_time(abs(error_ns) * 1000)} {side} the rest")
    return notes
