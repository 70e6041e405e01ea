"""The order of events: by time, then inlet, then the sender's sequence number."""

from typing import Any

from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.machine import copy_record, quotient
from eidola_par.engine.state import Column, Record, words

# Entries are ordered by `major`, then `minor`. The low half of `minor` is the event's row.
ENTRY = words("major", "minor")

FEW = 12  # insertion sort wins below this
_CROWD = 48  # and is too slow above this
_HALF_BITS, _LOW_HALF = 32, (1 << 32) - 1


@inlined
def pair(high: int, low: int) -> int:
    """An entry's word: the time within a bucket and the inlet, or the sequence and the row."""
    return (int(high) << _HALF_BITS) + int(low)


@inlined
def row_of(entry: Record) -> int:
    return entry["minor"] & _LOW_HALF


@inlined
def precedes(major: int, minor: int, entry: Record) -> bool:
    return major <= entry["major"] and (major < entry["major"] or minor < entry["minor"])


@inlined
def fill(entry: Record, major: int, minor: int) -> None:
    entry["major"] = major
    entry["minor"] = minor


@inlined
def heap_push(heap: Column, size: int, major: int, minor: int) -> None:
    hole = size
    while hole > 0 and precedes(major, minor, heap[(hole - 1) >> 1]):
        copy_record(heap[hole], heap[(hole - 1) >> 1])
        hole = (hole - 1) >> 1
    fill(heap[hole], major, minor)


@inlined
def heap_pop(heap: Column, size: int) -> None:
    """Removes the first entry of a heap of `size`."""
    major, minor = heap[size - 1]["major"], heap[size - 1]["minor"]
    hole = 0
    while 2 * hole + 2 < size:
        child = 2 * hole + 1
        right = heap[child + 1]
        if child + 2 < size and precedes(right["major"], right["minor"], heap[child]):
            child += 1
        if precedes(major, minor, heap[child]):
            break
        copy_record(heap[hole], heap[child])
        hole = child
    fill(heap[hole], major, minor)


@inlined
def insertion_pass(entries: Column, begin: int, end: int, gap: int) -> None:
    for index in range(begin + gap, end):
        major, minor = entries[index]["major"], entries[index]["minor"]
        hole = index
        while hole - gap >= begin and precedes(major, minor, entries[hole - gap]):
            copy_record(entries[hole], entries[hole - gap])
            hole -= gap
            fill(entries[hole], major, minor)


@compiled
def _shell_passes(entries: Column, begin: int, end: int) -> None:
    gap = (end - begin) // 3
    while gap > 1:
        insertion_pass(entries, begin, end, gap | 1)
        gap = gap * 2 // 5


@compiled
def spread(loose: Column, count: int, width_ps: int, tally: Column, entries: Column) -> None:
    """Puts a bucket's entries nearly in order in about O(count), for one insertion pass to end."""
    scale = quotient(count << _HALF_BITS, width_ps)
    for place in range(count):
        tally[place] = 0
    for index in range(count):
        tally[_place_of(loose[index], scale)] += 1
    total = most = 0
    for place in range(count):
        most |= tally[place]  # at least the largest, with no branch
        tally[place], total = total, total + tally[place]
    for index in range(count):
        place = _place_of(loose[index], scale)
        tally[place] += 1
        copy_record(entries[tally[place] - 1], loose[index])
    _order_neighbours(entries, count)
    if most > _CROWD:
        begin = 0
        for place in range(count):
            if tally[place] - begin > _CROWD:
                _shell_passes(entries, begin, tally[place])
            begin = tally[place]


@inlined
def _order_neighbours(entries: Column, count: int) -> None:
    """Sorts runs of up to three by `major`. It has no branch for the processor to get wrong."""
    low, high = _in_order(_words_of(entries[0]), _words_of(entries[1]))
    for index in range(2, count):
        middle, high = _in_order(high, _words_of(entries[index]))
        least, low = _in_order(low, middle)
        fill(entries[index - 2], *least)
    fill(entries[count - 2], *low)
    fill(entries[count - 1], *high)


@inlined
def _words_of(entry: Record) -> tuple[int, int]:
    return entry["major"], entry["minor"]


@inlined
def _in_order(left: tuple[int, int], right: tuple[int, int]) -> tuple[Any, Any]:
    swap = (left[1] ^ right[1]) & ((right[0] - left[0]) >> 63)
    return (min(left[0], right[0]), left[1] ^ swap), (max(left[0], right[0]), right[1] ^ swap)


@inlined
def _place_of(entry: Record, scale: int) -> int:
    return ((entry["major"] >> _HALF_BITS) * scale) >> _HALF_BITS
