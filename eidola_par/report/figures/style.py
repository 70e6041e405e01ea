"""What the figures share."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from eidola_par.config.units import TIME_UNITS_PS

WIDTH_IN = 9.0
HEAT = "magma_r"

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW, GREY = COLOURS = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442", "#999999",
)  # fmt: skip


def new_figure(
    height_in: float = 3.2, rows: int = 1, columns: int = 1, **more: Any
) -> tuple[Figure, Any]:
    """A figure that pyplot does not track, and its axes."""
    figure = Figure((WIDTH_IN, height_in), dpi=110, layout="constrained")
    axes = figure.subplots(rows, columns, **more)
    for one in figure.axes:
        one.set_prop_cycle(color=COLOURS)
        one.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plain(text: str, most: int = 48) -> str:
    """Matplotlib would read dollars as mathematics, and hide a label that starts with `_`."""
    text = "".join(c if c.isprintable() else "?" for c in text)
    text = text if len(text) <= most else text[: most - 3] + "..."
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def time_unit(longest_ps: float) -> tuple[str, int]:
    """A unit in which times up to this one read well, and its picoseconds."""
    unit = next((u for u in ("s", "ms", "us") if longest_ps >= 2 * TIME_UNITS_PS[u]), "ns")
    return unit, TIME_UNITS_PS[unit]


def stacked_bars(
    axes: Any, names: list[str], layers: list[list[float]], colours: list[str]
) -> list[Any]:
    """A horizontal bar for each name, the first on top. Returns each layer's artist."""
    lefts = np.cumsum(layers, axis=0) - layers
    drawn = [
        axes.barh(range(len(names)), layer, left=left, color=colour)
        for layer, left, colour in zip(layers, lefts, colours, strict=True)
    ]
    axes.set_yticks(range(len(names)), [plain(name, 36) for name in names], fontsize=8)
    axes.invert_yaxis()
    return drawn
