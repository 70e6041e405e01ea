"""Where the traffic went: over the topology, and between GPUs."""

import numpy as np
import pandas
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from eidola_par.report.figures import style
from eidola_par.report.groups import node_kinds
from eidola_par.results.reader import Result

_MOST_IN_A_TIER = 64
_MOST_NAMED_NODES = 40


def topology(result: Result) -> Figure | None:
    """Cables by their busier direction. Wide tiers are drawn in groups, by their busiest cable."""
    if not len(result.links):
        return None
    nodes, links = result.nodes, result.links
    # A server's own switches hang below its GPUs, and the network stands above.
    level = nodes["tier"].where(nodes["server"] < 0, -nodes["tier"])
    by_level = level.groupby(level)
    counts = by_level.transform("size")
    groups = counts.clip(upper=_MOST_IN_A_TIER)
    place = (by_level.cumcount() * groups // counts + 0.5) / groups
    is_flat = (level[links["source"]].to_numpy() == level[links["target"]].to_numpy()).mean() > 0.5
    x, y = place.to_numpy(), level.to_numpy(float)
    if is_flat:  # cables within a tier would lie on one line
        radius = 1 - np.abs(y) / (np.abs(y).max() + 0.5)
        x, y = radius * np.sin(2 * np.pi * x), radius * np.cos(2 * np.pi * x)

    cables = links.assign(
        use=np.maximum(links["utilisation"], links["utilisation"].to_numpy()[links["reverse"]])
    )
    cables = cables[cables["source"] < cables["target"]]
    ends = pandas.DataFrame(
        np.c_[x[cables["source"]], y[cables["source"]], x[cables["target"]], y[cables["target"]]]
    )
    use = (
        pandas.Series(100 * cables["use"].to_numpy())
        .groupby([ends[c] for c in ends])
        .max()
        .sort_values()
    )
    figure, axes = style.new_figure(4.4 if is_flat else 1.6 + 0.7 * level.nunique())
    scale = Normalize(0, max(use.max(), 1e-9))
    segments = np.array(use.index.tolist()).reshape(-1, 2, 2)
    axes.add_collection(LineCollection(list(segments[use == 0]), colors="#dddddd", linewidths=0.5))
    widths = (0.5 + 2 * scale(use[use > 0].to_numpy())) * (0.4 if len(use) > 500 else 1)
    lines = LineCollection(
        list(segments[use > 0]), array=use[use > 0], cmap=style.HEAT, norm=scale, linewidths=widths
    )
    axes.add_collection(lines)
    is_small = len(nodes) <= _MOST_NAMED_NODES
    axes.scatter(
        x, y, 60 if is_small else 8, np.where(level == 0, style.BLUE, style.GREY), zorder=3
    )
    for name, *at in zip(nodes["name"], x, y, strict=True) if is_small else []:
        axes.annotate(
            style.plain(name, 16), at, (0, 7), textcoords="offset points", ha="center", fontsize=7,
            bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.5},
        )  # fmt: skip
    tiers = node_kinds(result).groupby(level).agg(["first", "size"])
    names = [style.plain(f"{size:,} x {kind}") for kind, size in tiers.to_numpy()]
    axes.set_yticks(*(([],) if is_flat else (tiers.index, names)))
    axes.set(xticks=[], aspect="equal" if is_flat else "auto")
    axes.margins(0.05, 0.12)
    axes.spines[:].set_visible(False)
    figure.colorbar(lines, label="in use, % of the run", aspect=30)
    return figure


def traffic_matrix(result: Result) -> Figure | None:
    """Payload from each GPU to each."""
    matrix = result.traffic.to_numpy()
    if not matrix.any():
        return None
    power = min(int(np.log2(matrix.max()) // 10), 4)
    figure, axes = style.new_figure(4.2)
    last = len(matrix) * result.gpus_a_row - 0.5
    if len(matrix) <= 64:
        values = np.ma.masked_equal(matrix / 1024**power, 0)
        drawn = axes.imshow(values, style.HEAT, vmin=0, extent=(-0.5, last, last, -0.5))
    else:  # a lone cell would be smaller than a pixel
        source, target = np.unravel_index(
            np.argsort(matrix, axis=None)[-np.count_nonzero(matrix) :], matrix.shape
        )
        drawn = axes.scatter(
            target * result.gpus_a_row, source * result.gpus_a_row, max(2, (250 / len(matrix)) ** 2),
            matrix[source, target] / 1024**power, marker="s", cmap=style.HEAT, vmin=0, linewidths=0,
            rasterized=True,
        )  # fmt: skip
    axes.set(
        xlabel="to GPU", ylabel="from GPU", xlim=(-0.5, last), ylim=(last, -0.5), aspect="equal"
    )
    axes.locator_params(integer=True)
    among = f" between runs of {result.gpus_a_row} GPUs" * (result.gpus_a_row > 1)
    unit = ("B", "KiB", "MiB", "GiB", "TiB")[power]
    figure.colorbar(drawn, axes.inset_axes((1.04, 0, 0.03, 1)), label=unit + among)
    return figure
