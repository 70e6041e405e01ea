"""Watches whether a run's ranks take longer together than one would alone."""

import math
import time

import numpy as np

from eidola_par.engine.ranks import Ranks
from eidola_par.topology.partition import Partition
from eidola_par.topology.scaling import EVENT_S

_EVERY_S = 0.1
_LEAST_LOSS_S, _TOLERATED_SHARE = 0.05, 0.01


class Audit:
    def __init__(self, split: Partition, ranks: Ranks, expected_events: float) -> None:
        # Across machines, the whole run might not fit in one's memory.
        applies = split.lookahead_ps and ranks.on_one_machine and not ranks.shares_cores
        self._ranks, self._due_s = ranks, time.monotonic() + _EVERY_S if applies else math.inf
        self._tolerated_s = _LEAST_LOSS_S + _TOLERATED_SHARE * expected_events * EVENT_S

    def is_due(self) -> bool:
        return time.monotonic() > self._due_s

    def finds_loss(self, wall_s: float, sync_s: float) -> bool:
        """The same on every rank, and true only once. `sync_s` is the part that was not work."""
        if self._due_s == math.inf:
            return False
        loss_s = self._ranks.combine(np.array([wall_s / self._ranks.size - (wall_s - sync_s)]))[0]
        is_loss = self._ranks.any(loss_s > self._tolerated_s)
        self._due_s = math.inf if is_loss else time.monotonic() + _EVERY_S
        return is_loss
