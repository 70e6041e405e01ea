"""Rows that compiled code takes and gives back, and that Python grows.

A pool is an array with a stack of its free rows; the stack's first item is its height. Compiled
code never runs out in the middle of an event: it asks for a pause while `MARGIN` rows are left.
"""

import numpy as np

from eidola_par.engine.jit import inlined
from eidola_par.engine.machine import seldom
from eidola_par.engine.state import Column, State, words, zeros

BURST = 128  # a loop in an event handler stops after this many turns, and posts the rest
MARGIN = 16 * BURST  # so no event takes more rows than this from any pool or log

CONTROL = words("paused", "pause_after_events", "finishing")


@inlined
def take(s: State, free: Column) -> int:
    height = free[0]
    free[0] = height - 1
    if height < MARGIN:
        seldom()
        s.control["paused"] = 1
    return int(free[height])


@inlined
def give(free: Column, row: int) -> None:
    free[0] += 1
    free[free[0]] = row


def free_stack(rows: int) -> np.ndarray:
    """The stack of a new pool. Low rows go first, so unused ones are never touched."""
    return np.concatenate([[rows], np.arange(rows - 1, -1, -1)]).astype(np.int32)


def resize(s: State, name: str, length: int) -> None:
    old = getattr(s, name)
    new = zeros(length, old.dtype)
    new[: len(old)].view(np.uint8)[:] = old.view(np.uint8)
    setattr(s, name, new)


def replenish(s: State, stack: str, *arrays: str) -> bool:
    """Doubles a pool, and the arrays that its rows index, if it is running low."""
    free = getattr(s, stack)
    height, rows = int(free[0]), len(free) - 1
    if height >= 2 * MARGIN:
        return False
    for name in arrays:
        resize(s, name, 2 * len(getattr(s, name)))
    larger = free_stack(2 * rows)
    larger[0] = rows + height
    larger[1 + rows : 1 + rows + height] = free[1 : 1 + height]
    setattr(s, stack, larger)
    return True


def rows_in_use(free: np.ndarray) -> np.ndarray:
    return np.delete(np.arange(len(free) - 1), free[1 : 1 + free[0]])


def claim_first_rows(s: State, stack: str, count: int, *arrays: str) -> None:
    """Marks the first rows of an unused pool as taken, growing it to fit."""
    rows = len(getattr(s, stack)) - 1
    factor = 1 + count // rows + (count > 0)
    for name in arrays:
        setattr(s, name, zeros(factor * len(getattr(s, name)), getattr(s, name).dtype))
    setattr(s, stack, free_stack(factor * rows))
    getattr(s, stack)[0] -= count
