"""Replays profiler traces: a lane for each rank's host, and for each of its streams."""

import statistics
from collections import defaultdict

import numpy as np

from eidola_par.config.units import LONGEST_PS, format_time
from eidola_par.errors import InputError, SettingError
from eidola_par.workload.isa import Activity
from eidola_par.workload.program import Builder, lanes
from eidola_par.workload.routine import load
from eidola_par.workload.trace.dependencies import find_dependencies
from eidola_par.workload.trace.matching import Match, align_clocks
from eidola_par.workload.trace.recording import GpuOp, HostCall, Recording, Stream
from eidola_par.workload.trace.scaling import CALL_WIDTH, Scaling

_MOST_CLOCKS_NAMED = 8


def replay_recordings(builder: Builder, scaling: Scaling, matches: list[Match]) -> np.ndarray:
    step, originals = scaling.step, scaling.originals
    clocks = align_clocks(scaling.recordings, matches)
    builder.notes += _notes(clocks, sum(find_dependencies(recording) for recording in originals))
    origin_ns = min(r.start_ns - r.clock_error_ns for r in originals)
    end_ns = max(op.end_ns - r.clock_error_ns for r in originals for op in r.ops)
    if (end_ns - origin_ns) * 1000 * max(1, step.host_scale, step.compute_scale) > LONGEST_PS:
        raise InputError(f"the trace is longer than {format_time(LONGEST_PS)}", step.path)
    builder.recorded_ps[builder.step] = (end_ns - origin_ns) * 1000

    kernels = {own.rank: [op for op in own.ops if not op.communication] for own in originals}
    times_ns = scaling.kernel_times_ns({
        rank: ([op.name for op in ops], np.array([op.end_ns - op.start_ns for op in ops]))
        for rank, ops in kernels.items()
    })  # fmt: skip
    replays = {}
    for own in originals:
        replays[own.rank] = _RankReplay(
            builder,
            scaling,
            own,
            dict(zip(kernels[own.rank], times_ns[own.rank].tolist(), strict=True)),
        )
        replays[own.rank].host(origin_ns + own.clock_error_ns)
        builder.overlaps |= len({op.stream for op in own.ops if op.communication}) > 1
    tables = scaling.call_tables(matches)
    return np.concatenate([
        lanes(scaling.replicas[:, own.rank], code, tables[own.rank])
        for own in scaling.recordings for code in replays[own.origin].routines
    ])  # fmt: skip


def select_steps(recording: Recording, wanted: tuple[int, ...] | None) -> Recording:
    """Keeps the calls of the wanted steps, and closes the gaps that the others leave."""
    if wanted:
        if missing := set(wanted) - recording.steps.keys():
            present = ", ".join(map(str, sorted(recording.steps))) or "none"
            cause = f"rank {recording.rank} has no step {min(missing)}; its steps are: {present}"
            raise SettingError(cause, "steps")
        numbers, kept = sorted(wanted), []
        recording.start_ns = recording.steps[numbers[0]][0]
        starts = sorted(start_ns for start_ns, _ in recording.steps.values())
        skipped_ns, resume_ns = 0, recording.start_ns
        for number in numbers:
            start_ns, end_ns = recording.steps[number]
            end_ns = next((later for later in starts if later > start_ns), end_ns)
            skipped_ns += start_ns - resume_ns
            resume_ns = end_ns
            kept += [(c, skipped_ns) for c in recording.calls if start_ns <= c.start_ns < end_ns]
        for call, shift_ns in kept:
            items: list[HostCall | GpuOp] = [call, *call.launches]
            for item in items:
                item.start_ns -= shift_ns
                item.end_ns -= shift_ns
        recording.calls = [call for call, _ in kept]
    while recording.calls and not recording.calls[-1].launches:
        recording.calls.pop()  # the replay ends with the last GPU operation
    if not recording.calls:
        raise InputError(f"rank {recording.rank} launches nothing on its GPU", recording.path)
    if not wanted:
        starts = [start_ns for start_ns, _ in recording.steps.values()]
        recording.start_ns = min([recording.calls[0].start_ns, *starts])
    return recording


def _notes(clocks: list[str], inferred: int) -> list[str]:
    notes = []
    if inferred:
        notes.append(
            f"{inferred:,} dependencies between streams and host were inferred from the order and "
            "times of calls, because the trace has no sync record for them."
        )
    if clocks:
        more = len(clocks) - _MOST_CLOCKS_NAMED
        named = "; ".join(clocks[:_MOST_CLOCKS_NAMED]) + (f"; and {more} more" * (more > 0))
        notes.append(f"Clock offsets in the trace were corrected: {named}.")
    return notes


class _RankReplay:
    """Writes the code of one rank.

    The host's threads take turns on one lane, in their recorded order. A stream counts its
    launches on one flag and its finished operations on another.
    """

    def __init__(
        self, builder: Builder, scaling: Scaling, recording: Recording, kernel_ns: dict[GpuOp, int]
    ) -> None:
        self.scaling, self.recording, places = scaling, recording, recording.communication_places()
        streams: dict[Stream, list[tuple[HostCall, GpuOp]]] = defaultdict(list)
        for call in recording.calls:
            for op in call.launches:
                streams[op.stream].append((call, op))
        self.launched = {s: builder.private_flag(f"launches on stream {s}") for s in streams}
        self.finished = {s: builder.private_flag(f"operations of stream {s}") for s in streams}
        self.ready_ns: dict[GpuOp, int] = {}  # when the host made each operation ready to start
        self.gap_ns: dict[GpuOp, int] = {}  # from then, or from what it waited for, to its start
        self._split_delays(list(streams.values()))
        self.routines = [builder.routine(name="host")]
        for stream, ops in streams.items():
            self.routines.append(code := builder.routine(1, f"stream {stream}"))
            for _, op in ops:
                code.depend(self.launched[stream], op.place)
                for other in op.after:
                    code.depend(self.finished[other.stream], other.place)
                code.hold(self.gap_ns[op] * 1000)
                if op in places:
                    address = code.arguments[0] + CALL_WIDTH * places[op]
                    scaling.call(code, address)
                    with code.when_less(load(address), 0):  # in a group of one it is a local copy
                        code.compute(
                            (op.end_ns - op.start_ns) * 1000,
                            builder.label(op.name),
                            as_recorded=True,
                        )
                else:
                    time_ps = scaling.kernel_ps(
                        kernel_ns[op], len(code.code) << 16 | code.number & 0xFFFF
                    )
                    code.compute(time_ps, builder.label(op.name), as_recorded=True)
                code.signal(self.finished[stream])

    def _split_delays(self, streams: list[list[tuple[HostCall, GpuOp]]]) -> None:
        """An operation that was queued shows the GPU's own gap; the rest is the host's."""
        for ops in streams:
            for (call, op), previous in zip(ops, [None, *ops], strict=False):
                waited = [*op.after, previous[1]] if previous else op.after
                free_ns = max((other.end_ns for other in waited), default=call.start_ns)
                if free_ns > call.end_ns or (free_ns > call.start_ns and call.waits_for):
                    self.gap_ns[op] = max(0, op.start_ns - free_ns)
                    self.ready_ns[op] = call.start_ns if call.waits_for else call.end_ns
        usual_ns = statistics.median_low(self.gap_ns.values() or [0])
        for ops in streams:
            for call, op in ops:
                if op not in self.gap_ns:
                    self.gap_ns[op] = max(0, min(usual_ns, op.start_ns - call.start_ns))
                    self.ready_ns[op] = max(call.start_ns, op.start_ns - self.gap_ns[op])

    def host(self, now_ns: int) -> None:
        """Replays the time between calls; a call that blocked waits anew."""
        code = self.routines[0]
        moments = [(c.start_ns, False, c) for c in self.recording.calls if c.launches]
        moments += [(c.end_ns, True, c) for c in self.recording.calls if c.waits_for]
        for _, returns, call in sorted(moments, key=lambda moment: moment[:2]):
            code.hold(self._host_ps(call.start_ns - now_ns), Activity.HOST)
            now_ns = max(now_ns, call.start_ns)
            if returns:
                for op in call.waits_for:
                    code.depend(self.finished[op.stream], op.place)
                now_ns = max(now_ns, min(call.end_ns, max(op.end_ns for op in call.waits_for)))
            else:
                for op in call.launches:
                    delay_ps = self._host_ps(self.ready_ns[op] - now_ns)
                    code.signal(self.launched[op.stream], delay_ps=delay_ps)

    def _host_ps(self, recorded_ns: int) -> int:
        return int(self.scaling.host_ps(recorded_ns))
