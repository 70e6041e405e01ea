"""Sets an optical switch's circuits for each period."""

import numpy as np

from eidola_par.config.shapes import Optical
from eidola_par.engine import calendar
from eidola_par.engine.calendar import NEVER_PS, SEQUENCE_MASK
from eidola_par.engine.pools import rows_in_use
from eidola_par.engine.ranks import Ranks
from eidola_par.engine.state import table
from eidola_par.models.connected.records import HOLD_BYTES
from eidola_par.models.records import EVENT, Kind, byte_times
from eidola_par.models.setup import Share
from eidola_par.topology import optical
from eidola_par.topology.graph import Topology


class Rewiring:
    def __init__(self, shape: Optical, topology: Topology, share: Share, ranks: Ranks) -> None:
        self.shape, self.share, self.ranks = shape, share, ranks
        s, links = share.state, topology.links[share.link_ids]
        first, self.count = optical.ends_of(topology)
        self.ports = np.flatnonzero(links["is_circuit"])
        self.links = links[self.ports]
        self.pairs = self.links["source"] - first, self.links["target"] - first
        self.can_be_lit = optical.ever_lit(shape, self.count)[self.pairs]
        self.circuits = self._gathered(s.gates["circuits"][self.ports])
        s.run["rewire_ps"] = ranks.combine(np.array([s.run["rewire_ps"]]), "MAX")[0]

    @property
    def due_ps(self) -> int:
        return int(self.share.state.run["rewire_ps"])

    def _gathered(self, own: np.ndarray) -> np.ndarray:
        matrix = np.zeros((self.count, self.count), np.int64)
        matrix[self.pairs] = own
        return self.ranks.combine(matrix)

    def decide(self, quiet_until_ps: int) -> tuple[int, bool]:
        s, shape, now_ps = self.share.state, self.shape, self.due_ps
        waiting = s.gates["waiting"][self.ports] * self.can_be_lit
        is_awaited = bool(self.ranks.combine(np.array([waiting.sum()]))[0])
        period, follows_demand = now_ps // shape.period_ps, optical.follows_demand(shape)
        # While nothing happens no period matters but the last, which the next one starts from.
        idle_until = (
            period + 1 if quiet_until_ps == NEVER_PS else quiet_until_ps // shape.period_ps - 1
        )
        if not is_awaited and idle_until > period:
            s.run["rewire_ps"] = idle_until * shape.period_ps
            return NEVER_PS, False
        s.run["rewire_ps"], before = now_ps + shape.period_ps, self.circuits
        if not (follows_demand and period):
            self.circuits = optical.scheduled(shape, self.count, period)
        elif is_awaited:
            self.circuits = optical.for_demand(shape, self._backlog(waiting, now_ps), before)
        if np.array_equal(before, self.circuits):
            return NEVER_PS, is_awaited
        self._switch(before[self.pairs], self.circuits[self.pairs], now_ps)
        return now_ps, is_awaited

    def _backlog(self, waiting: np.ndarray, now_ps: int) -> np.ndarray:
        """In periods of one circuit: what queues for each, and what GPUs have yet to send on it."""
        s, each = self.share.state, self.shape.gpus_per_switch or 1
        unsent = rows_in_use(s.free_outgoing)
        own, peers = self.share.gpu_ids[s.outgoing["gpu"][unsent]], s.outgoing["target_id"][unsent]
        is_far = (s.gpu_fabrics[own] != s.gpu_fabrics[peers]) | (s.gpu_fabrics[own] < 0)
        unsent_bytes = np.zeros((self.count, self.count), np.int64)
        pairs = own // each * self.count + peers // each
        np.add.at(unsent_bytes.ravel(), pairs, s.outgoing["left_bytes"][unsent] * is_far)
        # A transfer that is stuck behind others must not hold a circuit that it cannot use.
        moves = (waiting > 0) | (
            s.ports["free_ps"][self.ports] > max(0, now_ps - self.shape.period_ps)
        )
        backlog_bytes = (
            self.ranks.combine(unsent_bytes)[self.pairs] * moves
            + waiting * self.links["payload_bytes"]
        )
        backlog_ps = np.ceil(backlog_bytes * 1e12 / self.links["bytes_per_s"]).clip(max=NEVER_PS)
        return self._gathered(backlog_ps) / self.shape.period_ps

    def _switch(self, before: np.ndarray, after: np.ndarray, now_ps: int) -> None:
        """A pair whose circuits change in number is dark for a time."""
        s, changes = self.share.state, before != after
        lit = changes & (after > 0)
        s.gates["circuits"][self.ports] = after
        for name, column in byte_times(self.links["bytes_per_s"][lit] * after[lit]).items():
            s.ports[name][self.ports[lit]] = column
        for ports, time_ps, credit_bytes in (
            (self.ports[changes & (before > 0)], now_ps, -HOLD_BYTES),
            (self.ports[lit], now_ps + self.shape.dark_ps * (now_ps > 0), HOLD_BYTES),
        ):
            for channel in range(s.run["channels_per_port"]):
                s.ports["sequence"][ports] = sequences = (
                    s.ports["sequence"][ports] + 1
                ) & SEQUENCE_MASK
                calendar.add_events(s, table(
                    EVENT, len(ports), time_ps=time_ps, inlet=ports, sequence=sequences - SEQUENCE_MASK - 1,
                    kind=Kind.CREDIT, channel=channel, size_bytes=credit_bytes,
                ))  # fmt: skip
