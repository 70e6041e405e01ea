"""The reduction that ends every window: the least of a few integers over all ranks."""

import functools
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from mpi4py import MPI

from eidola_par.engine.ranks import NAP_S, Ranks

Vote = Callable[[int, int, int], tuple[int, int, int]]

_MOST_ON_A_BOARD = 16  # each rank reads every other's line
_LINE_WORDS = 16  # two cache lines, which are fetched together
_SPINS = 2000


def vote_among(ranks: Ranks) -> Vote:
    if ranks.on_one_machine and ranks.size <= _MOST_ON_A_BOARD:
        return _board(ranks.comm.handle, ranks.shares_cores).vote
    values = np.zeros(3, np.int64)

    def vote(*own: int) -> Any:
        values[:] = own
        if ranks.shares_cores:
            ranks.wait(ranks.comm.Iallreduce(MPI.IN_PLACE, values, MPI.MIN).Test)
        else:
            ranks.comm.Allreduce(MPI.IN_PLACE, values, MPI.MIN)
        return tuple(values.tolist())

    return vote


class _Board:
    """Shared memory, where a vote takes a tenth of the time of MPI's.

    Each rank has two lines that it uses in turn, since no rank can be two votes ahead of another.
    """

    def __init__(self, handle: int, shares_cores: bool) -> None:
        comm: Any = MPI.Intracomm.fromhandle(handle)
        window: Any = MPI.Win.Allocate_shared(2 * 8 * _LINE_WORDS, comm=comm)
        window.Lock_all(MPI.MODE_NOCHECK)
        blocks = [memoryview(window.Shared_query(rank)[0]).cast("q") for rank in range(comm.size)]
        self._window, self._turns = window, []
        for first in (0, _LINE_WORDS):
            lines = [block[first:] for block in blocks]
            self._turns.append((lines.pop(comm.rank), lines))
            blocks[comm.rank][first] = 0
        self._count, self._spins = 0, 0 if shares_cores else _SPINS
        self._rest = functools.partial(time.sleep, NAP_S) if shares_cores else os.sched_yield
        window.Sync()
        comm.Barrier()

    def vote(self, first: int, second: int, third: int) -> tuple[int, int, int]:
        self._count = count = self._count + 1
        (own, others), fence, spins = self._turns[count & 1], self._window.Sync, self._spins
        own[1], own[2], own[3] = first, second, third
        fence()
        own[0] = count
        for line in others:
            while line[0] != count:
                spins -= 1
                if spins < 0:
                    self._rest()
            fence()
            # Comparisons, since `min` would take as long as the rest of the vote.
            first = first if first < line[1] else line[1]
            second = second if second < line[2] else line[2]
            third = third if third < line[3] else line[3]
        return first, second, third


_board = functools.cache(_Board)  # one for all runs of a process
