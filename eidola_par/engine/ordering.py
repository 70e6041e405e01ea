"""The order of events: by time, then inlet, then the sender's sequence number."""

from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.machine import copy_record, quotient
from eidola_par.engine.state import Column, Record, words

ENTRY = words("time_ps", "tie", "row")

_FEW = 12  # insertion sort wins below this
_CROWD = 48  # and is too slow above this


@inlined
def tie_of(inlet: int, sequence: int) -> int:
    return (int(inlet) << 32) + int(sequence)


@inlined
def precedes(time_ps: int, tie: int, entry: Record) -> bool:
    return (time_ps < entry["time_ps"]) | ((time_ps == entry["time_ps"]) & (tie < entry["tie"]))


@inlined
def fill(entry: Record, time_ps: int, tie: int, row: int) -> None:
    entry["time_ps"] = time_ps
    entry["tie"] = tie
    entry["row"] = row


@inlined
def heap_push(heap: Column, size: int, time_ps: int, tie: int, row: int) -> None:
    hole = size
    while hole > 0 and precedes(time_ps, tie, heap[(hole - 1) >> 1]):
        copy_record(heap[hole], heap[(hole - 1) >> 1])
        hole = (hole - 1) >> 1
    fill(heap[hole], time_ps, tie, row)


@inlined
def heap_pop(heap: Column, size: int) -> int:
    """Removes the first entry of a heap of `size`, and returns its row."""
    first = heap[0]["row"]
    last = heap[size - 1]
    time_ps, tie, row = last["time_ps"], last["tie"], last["row"]
    hole = 0
    while 2 * hole + 2 < size:
        child = 2 * hole + 1
        right = heap[child + 1]
        if child + 2 < size and precedes(right["time_ps"], right["tie"], heap[child]):
            child += 1
        if precedes(time_ps, tie, heap[child]):
            break
        copy_record(heap[hole], heap[child])
        hole = child
    fill(heap[hole], time_ps, tie, row)
    return first


@inlined
def _insertion_pass(entries: Column, begin: int, end: int, gap: int) -> None:
    for index in range(begin + gap, end):
        entry = entries[index]
        time_ps, tie, row = entry["time_ps"], entry["tie"], entry["row"]
        hole = index
        while hole - gap >= begin and precedes(time_ps, tie, entries[hole - gap]):
            copy_record(entries[hole], entries[hole - gap])
            hole -= gap
        fill(entries[hole], time_ps, tie, row)


@compiled
def _shell_passes(entries: Column, begin: int, end: int) -> None:
    gap = (end - begin) // 3
    while gap > 1:
        _insertion_pass(entries, begin, end, gap | 1)
        gap = gap * 2 // 5


@compiled
def sort(
    loose: Column, count: int, start_ps: int, width_ps: int, tally: Column, entries: Column
) -> None:
    """Sorts `count` loose entries, spread over a known stretch of time, in about O(count)."""
    if count < _FEW:
        for index in range(count):
            copy_record(entries[index], loose[index])
    else:
        scale = quotient(count << 32, width_ps)
        for place in range(count):
            tally[place] = 0
        for index in range(count):
            tally[((loose[index]["time_ps"] - start_ps) * scale) >> 32] += 1
        total = most = 0
        for place in range(count):
            most = max(most, tally[place])
            tally[place], total = total, total + tally[place]
        for index in range(count):
            place = ((loose[index]["time_ps"] - start_ps) * scale) >> 32
            copy_record(entries[tally[place]], loose[index])
            tally[place] += 1
        if most > _CROWD:
            begin = 0
            for place in range(count):
                if tally[place] - begin > _CROWD:
                    _shell_passes(entries, begin, tally[place])
                begin = tally[place]
    _insertion_pass(entries, 0, count, 1)
