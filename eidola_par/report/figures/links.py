"""Links over time: their use, their queues and their stalls."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from eidola_par.config.units import parse_size_bytes
from eidola_par.report.figures import style
from eidola_par.report.findings import largest
from eidola_par.report.groups import binned, link_servers, link_tiers
from eidola_par.results.reader import Result

_MOST_LINKS_IN_FULL = 64
_WORST_LINKS = 16
_WORST_QUEUES = 5


def link_use(result: Result, start: Any = 0, end: Any = None) -> Figure | None:
    """Each link in use or, if there are many, the means of tiers and servers and the busiest."""
    totals_ps = result.links["busy_ps"].to_numpy()
    if not totals_ps.any():
        return None
    busy = binned(result, "busy_ps", None, start, end)
    by_link, used = busy.T, np.flatnonzero(totals_ps)
    panels = {}
    if len(used) > _MOST_LINKS_IN_FULL:
        panels["mean of each tier"] = by_link.groupby(link_tiers(result), sort=False).mean()
        servers = link_servers(result)
        if servers.max() > 0:
            means = by_link[servers >= 0].groupby(servers[servers >= 0]).mean()
            panels["mean of each server"] = means.rename(index="server {}".format)
        used = np.array(largest(totals_ps, _WORST_LINKS))
    panels["the busiest links" if panels else ""] = by_link.loc[used].rename(index=result.link_name)

    heights = [
        min(len(rows), 8 if "server" in title else 64) + 1.5 for title, rows in panels.items()
    ]
    figure, grid = style.new_figure(
        0.9 + 0.14 * sum(heights),
        rows=len(panels),
        height_ratios=heights,
        sharex=True,
        squeeze=False,
    )
    unit, unit_ps = style.time_unit(busy.attrs["edges_ps"][-1])
    for axes, (title, rows), height in zip(grid[:, 0], panels.items(), heights, strict=True):
        edges = np.divide(busy.attrs["edges_ps"], unit_ps), np.arange(len(rows) + 1)
        mesh = axes.pcolormesh(
            *edges, 100 * rows.to_numpy(), vmin=0, vmax=100, cmap=style.HEAT, rasterized=True
        )
        step = -(-len(rows) // int(height))
        axes.set_yticks(
            np.arange(0, len(rows), step) + 0.5, map(style.plain, rows.index[::step]), fontsize=7
        )
        axes.set_title(title, fontsize=9, loc="left")
        axes.invert_yaxis()
    grid[-1, 0].set_xlabel(f"time, {unit}")
    figure.colorbar(mesh, ax=grid, label="in use, %", aspect=30)
    return figure


def queues(result: Result, start: Any = 0, end: Any = None) -> Figure | None:
    """The deepest queues, and the links that stood idle longest for lack of credit."""
    views = [
        ("queued_byte_ns", 1000 / 1024, "mean queue, KiB"),
        ("stall_ps", 100, "stalled, % of time"),
    ]
    views = [view for view in views if result.links[view[0]].any()]
    if not views:
        return None
    figure, grid = style.new_figure(
        0.6 + 1.8 * len(views), rows=len(views), sharex=True, squeeze=False
    )
    unit, unit_ps = style.time_unit(result.window_ps(start, end)[1])
    for axes, (name, scale, label) in zip(grid[:, 0], views, strict=True):
        worst = largest(result.links[name].to_numpy(), _WORST_QUEUES)
        rates = binned(result, name, worst, start, end)
        edges = np.divide(rates.attrs["edges_ps"], unit_ps)
        for link, colour in zip(worst, style.COLOURS, strict=False):
            name_of_link = style.plain(result.link_name(link))
            axes.stairs(scale * rates[link], edges, label=name_of_link, color=colour, baseline=None)
        axes.set(ylabel=label, ylim=(0, None))
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
    grid[-1, 0].set_xlabel(f"time, {unit}")
    return figure


def polling(result: Result, start: Any = 0, end: Any = None) -> Figure | None:
    """Reads of flags against the data that moved, both as lines of memory, over all GPUs."""
    if not result.gpus["flag_reads"].any():
        return None
    gpu = result.settings["system"].get("gpu", {})
    line_bytes = parse_size_bytes(gpu.get("memory", {}).get("line", 64))
    kinds = {
        "flag reads": ({"flag_reads": 1}, style.RED),
        "local data": ({"data_reads": 1, "data_writes": 1}, style.BLUE),
        "data from peers": ({"received_bytes": line_bytes, "read_bytes": line_bytes}, style.GREEN),
    }
    figure, axes = style.new_figure(2.6)
    unit, unit_ps = style.time_unit(result.window_ps(start, end)[1])
    for label, (counters, colour) in kinds.items():
        if total := sum(result.gpus[name].sum() / size for name, size in counters.items()):
            rates = [binned(result, name, result.gpus.index, start, end) for name in counters]
            lines = sum(
                rate.sum(axis=1) / size for rate, size in zip(rates, counters.values(), strict=True)
            )
            edges = np.divide(rates[0].attrs["edges_ps"], unit_ps)
            axes.stairs(
                1e6 * lines, edges, label=f"{label}: {total:,.0f}", color=colour, baseline=None
            )
    axes.set_yscale("symlog", linthresh=1)
    axes.set(xlabel=f"time, {unit}", ylabel="lines a microsecond", ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=8)
    return figure
