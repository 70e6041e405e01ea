"""Which rank owns which node."""

import heapq
from dataclasses import dataclass, replace

import numpy as np

# One way in which a node affects another: a link, or a control signal.
EDGE = np.dtype([("source", "i8"), ("target", "i8"), ("delay_ps", "i8"), ("load", "f8")])

_SHORT = 8  # an edge this many times faster than the median joins its ends into one unit
_TOLERATED_IMBALANCE = 1.1  # for the sake of a longer lookahead
_MOST_THRESHOLDS = 8
_FEW_GROUPS_A_RANK = 8  # METIS balances tiny graphs badly


@dataclass
class Partition:
    owner: np.ndarray  # by node
    unit: np.ndarray  # by node; a unit is never split, and runs as one in the calendar
    least_delay_ps: int | None  # between units
    lookahead_ps: int | None  # between ranks
    neighbours: list[list[int]]  # by rank
    load: np.ndarray  # the expected work of each rank
    crossing: np.ndarray  # the expected traffic that leaves each rank
    cut_share: float  # of the expected traffic

    @property
    def idle_ranks(self) -> int:
        return len(self.load) - len(np.unique(self.owner))

    @property
    def imbalance(self) -> float:
        """The busiest rank's work, over the mean."""
        return float(self.load.max() / self.load.mean())

    def on_first_rank(self) -> "Partition":
        idle = np.zeros_like(self.load)
        return replace(
            self, owner=np.zeros_like(self.owner), lookahead_ps=None, neighbours=[[] for _ in idle],
            load=np.r_[self.load.sum(), idle[1:]], crossing=idle, cut_share=0,
        )  # fmt: skip


def partition(edges: np.ndarray, work: np.ndarray, ranks: int, bonds: np.ndarray) -> Partition:
    """Cuts the slowest edges that allow a fair share of `work`, then the least loaded.

    `bonds` are pairs of nodes that work in turn, so that one rank should have both.
    """
    delays = edges["delay_ps"]
    short_ps = np.median(delays) / _SHORT if len(edges) else 0
    unit = group = _groups(edges[delays < short_ps], len(work))
    owner = np.zeros(len(work), np.int64)
    if ranks > 1:
        thresholds = np.unique(delays[delays >= short_ps])[1:]
        for threshold_ps in thresholds[:: -(1 + len(thresholds) // _MOST_THRESHOLDS)]:
            coarse = _groups(edges[delays < threshold_ps], len(work))
            shares = np.bincount(_pack(np.bincount(coarse, work), ranks)[coarse], work)
            if shares.max() <= _TOLERATED_IMBALANCE * work.sum() / ranks:
                group = coarse
                break
        ties = np.zeros(len(bonds), EDGE)
        ties["source"], ties["target"], ties["load"] = *bonds.T, work[bonds[:, 0]]
        owner = _split(np.r_[edges, ties], group, np.bincount(group, work), ranks)[group]

    start, end = owner[edges["source"]], owner[edges["target"]]
    between_units = delays[unit[edges["source"]] != unit[edges["target"]]]
    cut = start != end
    neighbours: list[list[int]] = [[] for _ in range(ranks)]
    for pair in np.unique([start[cut] * ranks + end[cut], end[cut] * ranks + start[cut]]).tolist():
        neighbours[pair // ranks].append(pair % ranks)
    return Partition(
        owner, unit,
        least_delay_ps=int(between_units.min()) if len(between_units) else None,
        lookahead_ps=int(delays[cut].min()) if cut.any() else None,
        neighbours=neighbours,
        load=np.bincount(owner, work, ranks),
        crossing=np.bincount(start[cut], edges["load"][cut], ranks),
        cut_share=float(edges["load"][cut].sum() / max(edges["load"].sum(), 1)),
    )  # fmt: skip


def _groups(joining: np.ndarray, nodes: int) -> np.ndarray:
    if not len(joining):
        return np.arange(nodes)
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    pairs = (joining["source"], joining["target"])
    graph = csr_array((np.ones(len(joining)), pairs), shape=(nodes, nodes))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _pack(work: np.ndarray, ranks: int) -> np.ndarray:
    """The largest group first, each to the rank with the least so far."""
    owner = np.zeros(len(work), np.int64)
    loads = [(0.0, rank) for rank in range(ranks)]
    for group in np.argsort(-work, kind="stable").tolist():
        load, owner[group] = loads[0]
        heapq.heapreplace(loads, (load + work[group], loads[0][1]))
    return owner


def _split(edges: np.ndarray, group: np.ndarray, work: np.ndarray, ranks: int) -> np.ndarray:
    groups = len(work)
    start, end = group[edges["source"]], group[edges["target"]]
    between = start != end
    if groups <= _FEW_GROUPS_A_RANK * ranks or not between.any():
        return _pack(work, ranks)
    import pymetis

    both_ways = np.r_[(start * groups + end)[between], (end * groups + start)[between]]
    pairs, pair_of = np.unique(both_ways, return_inverse=True)
    load = np.bincount(pair_of, np.tile(edges["load"][between], 2))
    starts = np.searchsorted(pairs // groups, np.arange(groups + 1))
    parts = pymetis.part_graph(
        ranks, pymetis.CSRAdjacency(starts, pairs % groups), vweights=_whole_numbers(work),
        eweights=_whole_numbers(load), recursive=True, options=pymetis.Options(seed=1, ncuts=4),
    )  # fmt: skip
    return np.asarray(parts.vertex_part, np.int64)


def _whole_numbers(weights: np.ndarray) -> np.ndarray:
    return 1 + (weights * (1e8 / max(weights.sum(), 1))).astype(np.int64)
