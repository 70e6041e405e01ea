"""Turns a rank's state into rows of the result, keyed by global ids."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from eidola_par.engine.pools import MARGIN, rows_in_use
from eidola_par.engine.ranks import Ranks
from eidola_par.models.meters import Log, blocks
from eidola_par.models.records import JOB_TIMES, Kind, Mark
from eidola_par.models.resolution import FINEST_INTERVAL_PS
from eidola_par.models.setup import Share
from eidola_par.results import layout
from eidola_par.results.store import RowStore
from eidola_par.workload.isa import Activity

# What all ranks add to, and how their parts combine.
_TIMES = {"first_entry_ps": "MIN", "last_entry_ps": "MAX", "last_exit_ps": "MAX", "exits": "SUM"}
_TALLIES = {
    "call_times": _TIMES,
    "step_times": _TIMES,
    "run": {
        "end_ps": "MAX",
        "overran": "MAX",
        "unlogged": "MAX",
        "rewire_ps": "MAX",
        "admit_ps": "MAX",
    },
    "job_times": dict.fromkeys(JOB_TIMES.names or (), "MAX"),
    "accounts": {"total": "SUM"},
    "calendar": {"events": "SUM"},
}


def tallies(share: Share, ranks: Ranks) -> dict[str, np.ndarray]:
    combined = {"matrix": ranks.combine(share.state.matrix)}
    for table, fields in _TALLIES.items():
        combined[table] = rows = np.array(getattr(share.state, table), ndmin=1)
        for name, operation in fields.items():
            rows[name] = ranks.combine(rows[name], operation)
    return combined


def restore_tallies(share: Share, read: Callable[[str, Any], np.ndarray]) -> None:
    """On one rank only."""
    share.state.matrix[:] = read("matrix", share.state.matrix)
    for table, fields in _TALLIES.items():
        own = getattr(share.state, table)
        for name in fields:
            own[name] = read(table, own)[name].reshape(own.shape)


def empty_logs(share: Share, store: RowStore, even_if_short: bool = False) -> None:
    s = share.state
    for log in Log:
        name = log.name.lower()
        rows, count = getattr(s, name), s.log_counts[log]
        if even_if_short or count + 2 * MARGIN > len(rows):
            s.log_counts[log] = 0
            if log != Log.RAMPS:
                store.add(name, rows[:count].copy())
                continue
            for table, own, ids in _counters(share):
                index, rest = np.divmod(rows["id"][:count] - own.start, own.step)
                chosen = np.flatnonzero((rest == 0) & (index >= 0) & (index < len(ids)))
                ramps = rows[chosen]
                ramps["id"] = ids[index[chosen]]
                store.add(table, ramps)


def _counters(share: Share) -> Iterator[tuple[str, slice, np.ndarray]]:
    """Each counter's table, its meters, and the ids that these belong to."""
    first = 0
    for kind, counters, ids in blocks(share.link_ids, share.gpu_ids, share.has_controls):
        names = [counter.name.lower() for counter in counters]
        end = first + len(names) * len(ids)
        for offset, name in enumerate(names):
            yield f"counters/{kind}/{name}", slice(first + offset, end, len(names)), ids
        first = end


def interval_ps(share: Share) -> int:
    metering = share.state.metering
    return int(metering["fixed_ps"] or FINEST_INTERVAL_PS << metering["doublings"])


def empty_bins(share: Share, store: RowStore) -> None:
    """A run of equal bins becomes one ramp, and idle bins none."""
    count, width_ps = int(share.state.metering["bins"]), interval_ps(share)
    if not count:
        return
    bins = share.state.bins.reshape(count, -1)
    for table, own, ids in _counters(share):
        padded = np.zeros((len(ids), count + 1), np.int64)
        padded[:, :count] = bins[:, own].T
        values = padded.ravel()
        changes = np.flatnonzero(np.diff(values, prepend=0))
        used = np.flatnonzero(values[changes])
        starts, lengths = changes[used], changes[used + 1] - changes[used]
        row, first_bin = np.divmod(starts, count + 1)
        ramps = np.empty(len(starts), layout.RAMP)
        ramps["id"], ramps["amount"] = ids[row], values[starts] * lengths
        ramps["start_ps"], ramps["end_ps"] = first_bin * width_ps, (first_bin + lengths) * width_ps
        store.add(table, ramps)


def blocked_lanes(share: Share) -> np.ndarray:
    """The lanes that wait for a flag or for a compute unit."""
    s = share.state
    lanes = s.lanes[rows_in_use(s.free_lanes)]
    queues = (lanes["activity"] == Activity.DISPATCH) & (lanes["placed"] == 0)
    lanes = lanes[queues | ((lanes["needs"] > 0) & (lanes["activity"] != Activity.READ))]
    flag_rows = rows_in_use(s.free_flags)
    flags = s.flags[flag_rows[np.isin(s.flags["flag"][flag_rows], lanes["label"])]]
    counts = {(gpu, flag): count for gpu, flag, count in flags[["gpu", "flag", "count"]].tolist()}
    keys = lanes[["gpu", "label"]]
    rows = np.zeros(len(lanes), layout.BLOCKED)
    rows["gpu"], rows["has"] = (
        share.gpu_ids[lanes["gpu"]],
        [counts.get(k, 0) for k in keys.tolist()],
    )
    rows["lane"], rows["flag"], rows["holds_slot"] = lanes["name"], lanes["label"], lanes["placed"]
    for name in ("workgroup", "activity", "needs", "since_ps"):
        rows[name] = lanes[name]
    return np.sort(rows)


def stranded(share: Share) -> np.ndarray:
    """The payload that this rank still holds, by source and target."""
    s = share.state
    unsent, queued = s.outgoing[rows_in_use(s.free_outgoing)], s.queued[rows_in_use(s.free_queued)]
    queued = queued[queued["kind"] != Kind.LANDED]  # the ends of transfers that have arrived
    rows = np.zeros(len(unsent) + len(queued), layout.STRANDED)
    rows["gpu"] = np.r_[share.gpu_ids[unsent["gpu"]], queued["origin_id"]]
    rows["peer"] = np.r_[unsent["target_id"], queued["target_id"]]
    rows["bytes"] = np.r_[
        unsent["left_bytes"] * ((unsent["marks"] & Mark.REQUEST) == 0), queued["packet_bytes"]
    ]
    return by_pair(rows)


def by_pair(rows: np.ndarray) -> np.ndarray:
    _, firsts, pair_of = np.unique(rows[["gpu", "peer"]], return_index=True, return_inverse=True)
    pairs = rows[firsts]
    pairs["bytes"] = np.bincount(pair_of, rows["bytes"], len(pairs))
    return pairs
