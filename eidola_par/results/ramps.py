"""Counters over time are ramps: an integer amount that accrues evenly from a start to an end."""

from typing import Any

import numpy as np

_PIECES_AT_ONCE = 1 << 22


def accrued(amount: Any, length_ps: Any, elapsed_ps: Any, whole: Any) -> Any:
    """How much of a ramp has accrued, rounded down. Works on integers and on arrays.

    `whole` is `amount // length_ps`, to keep large ramps exact; 0 does for the others.
    """
    rest = (amount - whole * length_ps) * 1.0
    return whole * elapsed_ps + np.int64(rest * elapsed_ps / length_ps)


def bin_ramps(
    ramps: np.ndarray, series: np.ndarray, count: int, edges_ps: np.ndarray
) -> np.ndarray:
    """Sums ramps into `count` series of bins; `series` says which one each ramp belongs to."""
    bins = len(edges_ps) - 1
    values = np.zeros(count * bins, np.int64)
    first = (np.searchsorted(edges_ps, ramps["start_ps"], "right") - 1).clip(min=0)
    pieces = (np.searchsorted(edges_ps, ramps["end_ps"]).clip(max=bins) - first).clip(min=0)
    cuts = np.searchsorted(pieces.cumsum(), np.arange(0, pieces.sum(), _PIECES_AT_ONCE)[1:])
    for batch in np.split(np.arange(len(ramps)), cuts):
        counts = pieces[batch]
        row = batch.repeat(counts)
        index = first[row] + np.arange(len(row)) - (counts.cumsum() - counts).repeat(counts)
        start_ps, amount = ramps["start_ps"][row], ramps["amount"][row]
        length_ps = ramps["end_ps"][row] - start_ps
        whole = amount // length_ps
        before, after = (
            np.where(elapsed >= length_ps, amount, accrued(amount, length_ps, elapsed, whole))
            for elapsed in ((edges_ps[index + i] - start_ps).clip(0, length_ps) for i in (0, 1))
        )
        np.add.at(values, series[row] * bins + index, after - before)
    return values.reshape(count, bins)
