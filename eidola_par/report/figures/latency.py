"""Distributions of transfer and collective times, with their tails and their spikes."""

import numpy as np
from matplotlib.figure import Figure
from pandas import DataFrame

from eidola_par.config.units import format_size
from eidola_par.report.figures import style
from eidola_par.report.groups import sample_of_gpus
from eidola_par.results.reader import Result

_MOST_KINDS = 5
_MOST_TRANSFERS = 1_000_000
_MOST_DOTS = 5000  # of a kind; the slowest tenth of them are never thinned
_SPIKE = 1.5  # times the median of its kind


def transfer_times(result: Result) -> Figure | None:
    """From issue to the last byte, for the commonest sizes."""
    count = result.length("transfers/rows")
    gpus = sample_of_gpus(result, max(1, result.gpu_count * _MOST_TRANSFERS // max(count, 1)))
    rows = result.transfers_of(gpus).dropna(subset="arrived_ps")
    sizes = rows["bytes"]
    prefix = ""
    if sizes.nunique() > _MOST_KINDS:
        prefix = "up to "
        sizes = 4 ** np.ceil(np.log2(sizes.clip(lower=1)) / 2).astype(np.int64)
    kinds = sizes.map({size: prefix + format_size(size) for size in sizes.unique()})
    times_ps = rows["arrived_ps"].astype(np.int64) - rows["issued_ps"]
    return _draw(
        result, DataFrame({"kind": kinds, "at_ps": rows["issued_ps"], "time_ps": times_ps})
    )


def collective_times(result: Result) -> Figure | None:
    """From the last GPU's entry to the last one's exit, for the kinds that took longest in all."""
    calls = result.collectives.dropna(subset="time_ps")
    sizes = calls["bytes"].map(format_size).astype(str)
    kinds = calls["op"].astype(str) + " " + sizes + " on " + calls["group_size"].astype(str)
    return _draw(
        result,
        DataFrame({"kind": kinds, "at_ps": calls["last_entry_ps"], "time_ps": calls["time_ps"]}),
    )


def _draw(result: Result, rows: DataFrame) -> Figure | None:
    if len(rows) < 2:
        return None
    figure, (tails, over_time) = style.new_figure(3.4, columns=2)
    (unit, unit_ps), (run_unit, run_unit_ps) = map(
        style.time_unit, (rows["time_ps"].median(), result.end_ps)
    )
    by_kind = rows.groupby("kind")
    for kind, colour in zip(
        by_kind["time_ps"].sum().nlargest(_MOST_KINDS).index, style.COLOURS, strict=False
    ):
        own = by_kind.get_group(kind).sort_values("time_ps")
        times, count = own["time_ps"].to_numpy() / unit_ps, len(own)
        shown = np.union1d(
            np.arange(0, count, 1 + count // _MOST_DOTS), np.arange(count)[-_MOST_DOTS // 10 :]
        )
        median, tail = np.percentile(times, [50, 99])
        spikes = int((times > _SPIKE * median).sum())
        label = f"{kind}: {count:,}, median {median:.4g}, p99 {tail:.4g} {unit}"
        label += f", {spikes:,} over {_SPIKE}x the median" * (spikes > 0)
        tails.step(times[shown], 1 - shown / count, ".-", markersize=3, color=colour, label=label)
        over_time.plot(
            own["at_ps"].to_numpy()[shown] / run_unit_ps,
            times[shown],
            ".",
            markersize=4,
            color=colour,
        )
    tails.set(
        xlabel=f"time taken, {unit}",
        ylabel="share at least this slow",
        yscale="log",
        xlim=(0, None),
    )
    over_time.set(
        xlabel=f"start, {run_unit}",
        ylabel=f"time taken, {unit}",
        ylim=(0, 1.08 * over_time.get_ylim()[1]),
    )
    over_time.set_xlim(np.array([-0.02, 1.02]) * result.end_ps / run_unit_ps)
    tails.set_xlim(0, 1.05 * tails.get_xlim()[1])
    figure.legend(loc="outside lower center", frameon=False, fontsize=8)
    return figure
