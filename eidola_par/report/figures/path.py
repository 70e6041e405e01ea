"""The critical path, and what communication costs each GPU."""

import numpy as np
from matplotlib.figure import Figure

from eidola_par.report.figures import style
from eidola_par.report.findings import GPU_PARTS, LINK_PARTS, Blame, largest
from eidola_par.report.groups import binned, sample_of_gpus
from eidola_par.report.overlap import overlap
from eidola_par.results.layout import PARTS
from eidola_par.results.reader import Result

PART_COLOURS = dict(
    zip(
        PARTS,
        (style.GREY, style.BLUE, style.ORANGE, style.GREEN, style.RED, style.PURPLE),
        strict=True,
    )
)
_BINS = 200
_ROWS_OF_A_KIND = 5
_MOST_GPUS = 64


def critical_path(result: Result) -> Figure | None:
    """What the chain that set the end time was doing, and on which GPUs and links."""
    if not (blame := Blame.of(result)):
        return None
    figure, (over_time, owners) = style.new_figure(3.4, columns=2, width_ratios=(3, 2))
    unit, unit_ps = style.time_unit(result.end_ps)
    # Within a row the parts are laid end to end: the GPU's own, then the transfer's.
    order = [*GPU_PARTS, *LINK_PARTS]
    lengths = result.critical_path[[f"{part}_ps" for part in order]].to_numpy().ravel()
    times_ps, edges_ps = np.r_[0, lengths.cumsum()], np.linspace(0, result.end_ps, _BINS + 1)
    below = np.zeros(_BINS)
    for part in PARTS:
        own = np.r_[
            0, (lengths * (np.arange(len(lengths)) % len(order) == order.index(part))).cumsum()
        ]
        share = 100 * np.diff(np.interp(edges_ps, times_ps, own)) / np.diff(edges_ps)
        label = f"{part} {blame.total_ps[part] / result.end_ps:.0%}"
        over_time.stairs(
            below + share,
            edges_ps / unit_ps,
            baseline=below,
            fill=True,
            color=PART_COLOURS[part],
            label=label,
        )
        below = below + share
    over_time.set(xlabel=f"time, {unit}", ylabel="share of the path, %", ylim=(0, 100))
    over_time.margins(x=0)

    rows = [
        (name_of(owner), {part: blame.by_owner_ps[part][owner] for part in parts})
        for parts, name_of in ((GPU_PARTS, result.gpu_name), (LINK_PARTS, result.link_name))
        for owner in largest(blame.owners_ps(*parts), _ROWS_OF_A_KIND)
    ]
    rows.sort(key=lambda row: -sum(row[1].values()))
    rows = [row for row in rows if 200 * sum(row[1].values()) >= sum(rows[0][1].values())]
    values = [[parts.get(part, 0) / unit_ps for _, parts in rows] for part in PARTS]
    style.stacked_bars(owners, [name for name, _ in rows], values, list(PART_COLOURS.values()))
    owners.set_xlabel(f"time on the path, {unit}")
    figure.legend(loc="outside upper center", ncols=6, frameon=False, fontsize=8)
    return figure


def exposed_communication(result: Result) -> Figure | None:
    """Communication is hidden while the same GPU computes, and exposed otherwise."""
    table = overlap(result, sample_of_gpus(result, _MOST_GPUS))
    if not table[["hidden_ps", "exposed_ps"]].any(axis=None):
        return None
    figure, axes = style.new_figure(2.8)
    unit, unit_ps = style.time_unit(result.end_ps)
    below = np.zeros(len(table))
    names = ("compute only", "hidden communication", "exposed communication")
    for column, name, colour in zip(
        table, names, (style.BLUE, style.SKY, style.ORANGE), strict=False
    ):
        label = f"{name} {table[column].mean() / result.end_ps:.0%}"
        axes.bar(
            range(len(table)), table[column] / unit_ps, bottom=below, color=colour, label=label
        )
        below += table[column] / unit_ps
    step = -(-len(table) // 16)
    axes.set_xticks(range(0, len(table), step), table.index[::step])
    axes.set(xlabel="GPU", ylabel=f"time, {unit}", ylim=(0, result.end_ps / unit_ps))
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=8)
    return figure


def comparison(first: Result, second: Result) -> Figure:
    """Two runs' critical paths, and their links' use."""
    figure, (bars, use) = style.new_figure(2.8, columns=2)
    unit, unit_ps = style.time_unit(max(first.end_ps, second.end_ps))
    blames = [Blame.of(result) for result in (first, second)]
    values = [
        [blame.total_ps[part] / unit_ps if blame else 0 for blame in blames] for part in PARTS
    ]
    drawn = style.stacked_bars(bars, ["A", "B"], values, list(PART_COLOURS.values()))
    bars.set_xlabel(f"critical path, {unit}")
    figure.legend(drawn, PARTS, loc="outside upper center", ncols=6, frameon=False, fontsize=8)
    for name, result, colour in (("A", first, "black"), ("B", second, style.SKY)):
        if len(result.links):
            busy = binned(result, "busy_ps")
            edges = np.divide(busy.attrs["edges_ps"], unit_ps)
            use.stairs(100 * busy.mean(axis=1), edges, label=name, color=colour, baseline=None)
    use.set(xlabel=f"time, {unit}", ylabel="mean link use, %", ylim=(0, None))
    if use.patches:
        use.legend(frameon=False)
    return figure
