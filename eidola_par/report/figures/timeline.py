"""What each lane did, over time."""

from typing import Any

import numpy as np
import pandas
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from eidola_par.report.figures import style
from eidola_par.results.reader import Result

ACTIVITY_COLOURS = {
    "compute": style.BLUE, "host": style.GREY, "collective": style.ORANGE, "wait": style.RED,
    "read": style.GREEN, "dispatch": style.PURPLE, "in flight": style.SKY,
}  # fmt: skip
_COLUMNS = 1200
_MOST_WORKGROUP_ROWS = 160  # of one GPU; more are averaged into bands


def timeline(result: Result, gpus: Any = None, start: Any = 0, end: Any = None) -> Figure:
    """A row for each lane of some GPUs, with a band for a kernel's work-groups."""
    start_ps, end_ps = result.window_ps(start, end)
    spans = _spans_and_transfers(result, result.notable_gpus() if gpus is None else gpus)
    spans = spans[
        (spans["activity"] != "step") & (spans["end_ps"] > start_ps) & (spans["start_ps"] < end_ps)
    ]
    lanes = list(spans.groupby(["gpu", "lane"], observed=True))
    heights = [3.0 if lane["workgroup"].max() > 0 else 1.0 for _, lane in lanes]
    figure, axes = style.new_figure(min(1.3 + 0.2 * max(sum(heights), 2), 16))
    unit, unit_ps = style.time_unit(end_ps)
    tops = np.r_[0, np.cumsum(heights)]
    for (_, lane), top, height in zip(lanes, tops, heights, strict=False):
        extent = (start_ps / unit_ps, end_ps / unit_ps, top + height - 0.1, top + 0.1)
        axes.imshow(_paint(lane, start_ps, end_ps), extent=extent, aspect="auto")
    names = [style.plain(f"{result.gpu_name(gpu)} {lane}", 32) for (gpu, lane), _ in lanes]
    axes.set_yticks((tops[:-1] + tops[1:]) / 2, names, fontsize=8)
    axes.set(
        xlim=(start_ps / unit_ps, end_ps / unit_ps),
        ylim=(max(tops[-1], 1), 0),
        xlabel=f"time, {unit}",
    )
    present = set(spans["activity"])
    keys = [Patch(color=c, label=name) for name, c in ACTIVITY_COLOURS.items() if name in present]
    if keys:
        figure.legend(handles=keys, loc="outside upper right", ncols=len(keys), frameon=False)
    return figure


def _spans_and_transfers(result: Result, gpus: Any) -> pandas.DataFrame:
    sent = result.transfers_of(gpus).query("not is_read")
    flights = pandas.DataFrame({
        "gpu": sent["from"], "lane": "writes", "workgroup": -1, "activity": "in flight",
        "start_ps": sent["issued_ps"], "end_ps": sent["arrived_ps"].fillna(result.end_ps).astype(np.int64),
    })  # fmt: skip
    return pandas.concat([result.spans(gpus).astype({"lane": str, "activity": str}), flights])


def _paint(lane: Any, start_ps: int, end_ps: int) -> np.ndarray:
    """Each pixel mixes the activities that cover it, so short spans neither vanish nor swell."""
    workgroups, workgroup_of = np.unique(lane["workgroup"], return_inverse=True)
    rows = min(len(workgroups), _MOST_WORKGROUP_ROWS)
    row = workgroup_of * rows // len(workgroups)
    scale = _COLUMNS / (end_ps - start_ps)
    covers = np.zeros((len(ACTIVITY_COLOURS), rows, _COLUMNS + 2))
    kind = lane["activity"].astype(str).map(list(ACTIVITY_COLOURS).index).to_numpy()
    for column, sign in (("start_ps", 1), ("end_ps", -1)):
        whole, part = np.divmod(((lane[column].to_numpy() - start_ps) * scale).clip(0, _COLUMNS), 1)
        np.add.at(covers, (kind, row, whole.astype(int)), sign * (1 - part))
        np.add.at(covers, (kind, row, whole.astype(int) + 1), sign * part)
    covers = covers.cumsum(axis=2)[:, :, :_COLUMNS].clip(min=0)
    covers /= np.maximum(covers.sum(axis=0), 1)
    inks = 1 - np.array([to_rgb(colour) for colour in ACTIVITY_COLOURS.values()])
    return (1 - np.tensordot(covers, inks, (0, 0))).clip(0, 1)
