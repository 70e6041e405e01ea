"""The end time of each point of a sweep."""

from matplotlib.figure import Figure
from pandas import DataFrame

from eidola_par.report.figures.style import new_figure, plain

_MOST_NAMED_LINES = 12
_MOST_TICKS = 16


def sweep_figure(points: DataFrame, keys: list[str]) -> Figure:
    """The first key runs along the axis. Over seeds, a line is the median and a band the range."""
    figure, axes = new_figure(3.8)
    done = points[points["status"] == "complete"].astype(dict.fromkeys(keys, str))
    if not keys:
        if len(done):
            axes.ecdf(done["time_us"])
        axes.set(xlabel="end time, us", ylabel="share of seeds")
        return figure
    values = list(dict.fromkeys(points[keys[0]].astype(str)))
    lines = list(done.groupby(keys[1:], sort=False)) if keys[1:] else [((), done)]
    for name, line in lines:
        times = line.groupby(keys[0])["time_us"].agg(["median", "min", "max"]).reindex(values)
        label = plain(", ".join(name))
        (drawn,) = axes.plot(range(len(values)), times["median"], "o-", label=label)
        axes.fill_between(
            range(len(values)), times["min"], times["max"], color=drawn.get_color(), alpha=0.2, lw=0
        )
    step = -(-len(values) // _MOST_TICKS)
    axes.set_xticks(range(0, len(values), step), [plain(value, 14) for value in values[::step]])
    axes.set(xlabel=plain(keys[0]), ylabel="end time, us")
    if len(done) and done["time_us"].max() > 30 * done["time_us"].min() > 0:
        axes.set_yscale("log")
    if keys[1:] and 0 < len(lines) <= _MOST_NAMED_LINES:
        axes.legend(title=plain(", ".join(keys[1:]), 80), frameon=False)
    return figure
