"""What more ranks would gain. The costs are of one Zen 3 machine; see docs/performance.md."""

import math
from typing import Any

EVENT_S = 70e-9
CROSSING_S = 15e-9  # for an event that changes rank, at each end
NEIGHBOUR_S = 9e-6  # a window's message to and from one neighbour
AGREEMENT_S = 4e-6  # a window's reduction, for each doubling of the ranks


def window_s(neighbours: Any, ranks: int) -> Any:
    """What a rank pays for a window, however empty."""
    return NEIGHBOUR_S * neighbours + AGREEMENT_S * math.log2(ranks)
