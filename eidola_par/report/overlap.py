"""How much of each GPU's communication is hidden behind its own compute."""

from typing import TYPE_CHECKING, Any

import numpy as np

from eidola_par.results.reader import Result
from eidola_par.workload.isa import Activity

if TYPE_CHECKING:
    from pandas import DataFrame


def covered_ps(starts_ps: np.ndarray, ends_ps: np.ndarray) -> int:
    """The length of the union of some intervals."""
    order = np.argsort(starts_ps)
    starts_ps, reached_ps = starts_ps[order], np.maximum.accumulate(ends_ps[order])
    return int((reached_ps - np.maximum(starts_ps, np.r_[starts_ps[:1], reached_ps[:-1]])).sum())


def overlap(result: Result, gpus: Any) -> "DataFrame":
    """A GPU communicates while in a collective, a wait or a read, or while a write is in flight."""
    import pandas

    transfers = result.transfers_of(gpus).dropna(subset="arrived_ps")
    issuers = transfers["to"].where(transfers["is_read"], transfers["from"])
    flights = {
        gpu: own[["issued_ps", "arrived_ps"]].to_numpy(np.int64)
        for gpu, own in transfers.groupby(issuers)
    }
    rows = {}
    for gpu in gpus:
        spans = result.keyed("spans", gpu)
        times = np.c_[spans["start_ps"], spans["end_ps"]]
        computing = times[spans["activity"] == Activity.COMPUTE]
        waiting = np.isin(spans["activity"], (Activity.COLLECTIVE, Activity.WAIT, Activity.READ))
        talking = np.r_[times[waiting], flights.get(gpu, times[:0])]
        compute_ps, talk_ps, either_ps = (
            covered_ps(*intervals.T)
            for intervals in (computing, talking, np.r_[computing, talking])
        )
        hidden_ps = compute_ps + talk_ps - either_ps
        rows[gpu] = (
            compute_ps - hidden_ps,
            hidden_ps,
            talk_ps - hidden_ps,
            max(0, result.end_ps - either_ps),
        )
    columns = ["compute_only_ps", "hidden_ps", "exposed_ps", "idle_ps"]
    return pandas.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("gpu")
