"""Turns a rank's state into rows of the result, keyed by global ids."""

from collections.abc import Iterator

import numpy as np

from eidola_par.engine.pools import MARGIN
from eidola_par.models.meters import Log
from eidola_par.models.resolution import FINEST_INTERVAL_PS
from eidola_par.models.setup import Share
from eidola_par.results import layout
from eidola_par.results.store import RowStore
from eidola_par.workload.isa import Activity

_FLAG_BITS = 32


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
    for kind, ids in (("link", share.link_ids), ("gpu", share.gpu_ids)):
        names = layout.COUNTERS[kind]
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
    lanes = s.lanes[s.lanes["alive"] > 0]
    queues = (lanes["activity"] == Activity.DISPATCH) & (lanes["placed"] == 0)
    lanes = lanes[queues | ((lanes["needs"] > 0) & (lanes["activity"] != Activity.READ))]
    flags = np.delete(s.flags, s.free_flags[1 : 1 + s.free_flags[0]])
    counts = dict(zip(flags["key"].tolist(), flags["count"].tolist(), strict=True))
    keys = lanes["gpu"] << _FLAG_BITS | lanes["label"]
    rows = np.zeros(len(lanes), layout.BLOCKED)
    rows["gpu"], rows["has"] = (
        share.gpu_ids[lanes["gpu"]],
        [counts.get(k, 0) for k in keys.tolist()],
    )
    rows["lane"], rows["flag"], rows["holds_slot"] = lanes["name"], lanes["label"], lanes["placed"]
    for name in ("workgroup", "activity", "needs", "since_ps"):
        rows[name] = lanes[name]
    return np.sort(rows)
