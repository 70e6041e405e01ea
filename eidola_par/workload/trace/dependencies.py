"""Finds what each GPU operation and each blocking host call waited for.

Sync records say so outright. Without them a stream wait names neither stream nor event, so it is
paired in order, and a pairing is kept only if the recorded times allow it.
"""

import bisect
from collections import Counter, defaultdict, deque

from eidola_par.workload.trace.recording import GpuOp, HostCall, Recording, Stream

_SLACK_NS = 2_000  # older traces round to microseconds
_PROMPT_NS = 15_000  # an operation that starts this soon after another ends was released by it


def find_dependencies(recording: Recording) -> int:
    """Fills `after` and `waits_for`. Returns how many of them had to be inferred."""
    finder = _Finder()
    for call in recording.calls:
        finder.visit(call)
    return finder.inferred


class _Finder:
    def __init__(self) -> None:
        self.inferred = 0
        self.streams: dict[Stream, list[GpuOp]] = defaultdict(list)
        self.launched_at: dict[GpuOp, int] = {}
        self.last_launch: dict[int | str, GpuOp] = {}  # by thread, collectives aside
        self.open_waits: Counter[int | str] = Counter()  # by thread
        self.last_wait_ns = -1
        self.unawaited: deque[GpuOp] = deque()  # collectives
        self.event_times: dict[int, int] = {}  # by the number of the call that recorded it
        self.told: dict[Stream | None, list[GpuOp]] = defaultdict(list)  # by waiting stream

    def visit(self, call: HostCall) -> None:
        for op in call.launches:
            self._launch(call, op)
        if "EventRecord" in call.name:
            self.event_times[call.number] = call.start_ns
        elif "StreamWaitEvent" in call.name:
            if (recorded := self._event_of(call)) is not None and call.sync:
                self.told[call.sync.stream] += recorded
            else:
                self.open_waits[call.thread] += not call.internal
                self.last_wait_ns = call.start_ns
        else:
            call.waits_for = self._blocked_on(call)

    def _event_of(self, call: HostCall) -> list[GpuOp] | None:
        """What the event of a sync record stands for, if the record is complete."""
        sync = call.sync
        if not sync or sync.event_stream is None or sync.event_call not in self.event_times:
            return None
        ops = self.streams.get(sync.event_stream, [])
        recorded_ns = self.event_times[sync.event_call]
        count = bisect.bisect_right(ops, recorded_ns, key=self.launched_at.__getitem__)
        return ops[count - 1 : count] if count else []

    def _launch(self, call: HostCall, op: GpuOp) -> None:
        stream = self.streams[op.stream]
        op.after = self.told.pop(op.stream, [])
        inferred = self._infer(call, op, stream[-1].end_ns if stream else 0)
        self.inferred += len(inferred)
        op.after = [other for other in op.after + inferred if other.stream != op.stream]
        stream.append(op)
        op.place = len(stream)
        self.launched_at[op] = call.start_ns
        if op.communication:
            self.unawaited.append(op)
        else:
            self.last_launch[call.thread] = op

    def _infer(self, call: HostCall, op: GpuOp, stream_free_ns: int) -> list[GpuOp]:
        found = []
        waits = self.open_waits[call.thread]
        if op.communication and not op.after:
            # PyTorch makes the collective's stream wait for the caller's.
            self.open_waits[call.thread] = max(0, waits - 1)
            producer = self.last_launch.get(call.thread)
            if producer and producer.end_ns <= op.start_ns + _SLACK_NS:
                found.append(producer)
        elif waits and not op.communication:
            self.open_waits[call.thread] = 0
            for _ in range(waits):
                found += self._pair(op)
        if op.start_ns > max(call.end_ns, stream_free_ns) + _PROMPT_NS:
            releaser = max(self._ended_by(op.start_ns), key=lambda o: o.end_ns, default=None)
            if (
                releaser
                and releaser not in found + op.after
                and releaser.end_ns >= op.start_ns - _PROMPT_NS
                and (self.launched_at[releaser] <= self.last_wait_ns or len(call.launches) > 1)
            ):
                found.append(releaser)
                self._settle(releaser)
        return found

    def _pair(self, op: GpuOp) -> list[GpuOp]:
        """The oldest collective that nothing waited for yet, if it had ended in time."""
        for collective in self.unawaited:
            if collective.end_ns <= op.start_ns + _SLACK_NS:
                self.unawaited.remove(collective)
                return [collective]
            break
        return [
            o for o in self._ended_by(op.start_ns) if not o.communication and o.stream != op.stream
        ]

    def _settle(self, awaited: GpuOp) -> None:
        """A wait for an operation is also one for those before it on its stream."""
        self.unawaited = deque(
            o for o in self.unawaited if o.stream != awaited.stream or o.place > awaited.place
        )

    def _ended_by(self, time_ns: int) -> list[GpuOp]:
        """The last operation of each stream that had been launched, and had ended by then."""
        counts = (
            (ops, bisect.bisect_right(ops, time_ns + _SLACK_NS, key=lambda op: op.end_ns))
            for ops in self.streams.values()
        )
        return [ops[count - 1] for ops, count in counts if count]

    def _blocked_on(self, call: HostCall) -> list[GpuOp]:
        if call.launches:
            copy = call.launches[-1]
            blocks = "Async" not in call.name or "Pageable" in copy.name or "DtoH" in copy.name
            done = copy.end_ns <= call.end_ns + _SLACK_NS
            return [copy] if "Memcpy" in call.name and blocks and done else []
        ended = self._ended_by(call.end_ns)
        if "DeviceSynchronize" in call.name or "CtxSynchronize" in call.name:
            return ended
        if (recorded := self._event_of(call)) is not None:
            return recorded
        if "StreamSynchronize" in call.name and call.sync:
            return [op for op in ended if op.stream == call.sync.stream]
        found = [op for op in ended if op.end_ns > max(call.start_ns, call.end_ns - _PROMPT_NS)]
        own = self.last_launch.get(call.thread)
        if "StreamSynchronize" in call.name:
            # The stream may have been told to wait for a collective since its last operation.
            for _ in range(self.open_waits.pop(call.thread, 0)):
                found += self._pair(GpuOp("", own.stream if own else -1, call.end_ns, call.end_ns))
            found += [own] if own in ended and own else []
        self.inferred += bool(found)
        return found
