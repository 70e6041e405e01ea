"""Measures one and two ranks, and projects more from one run's load in each window.

    python -m analysis.scaling PEERS_FOLDER

A run with counters at the lookahead gives the packets on each link in each window. Under the
partition for N ranks, a window costs what its slowest rank pays: for its events, at the measured
one-rank cost; and for the events that cross ranks, its neighbours and the reduction, at the
costs that `eidola check` uses.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import eidola_par
from analysis.bench import time_eidola
from analysis.scenarios import scenario
from eidola_par.plan import make_plan
from eidola_par.report.text import columns
from eidola_par.topology import scaling

RANKS = [2, 4, 8, 16, 32, 64, 128, 256]


def projected_s(config: dict, packets: np.ndarray, event_s: float, ranks: int) -> float:
    """`packets` is by link and window. A packet makes an event at each end of its link."""
    plan = make_plan(config, ranks=ranks)
    links, split = plan.topology.links, plan.partition
    ends = split.owner[links["source"]], split.owner[links["target"]]
    cost_s = packets * (event_s + 2 * scaling.CROSSING_S * (ends[0] != ends[1]))[:, None]
    times_s = np.zeros((ranks, packets.shape[1]))
    for owner in ends:
        np.add.at(times_s, owner, cost_s)
    neighbours = np.array(list(map(len, split.neighbours)))
    return (times_s + scaling.window_s(neighbours, ranks)[:, None]).max(axis=0).sum()


def row(inputs: Path, name: str, folder: Path) -> list[str]:
    config = scenario(inputs, name, "packet")
    one, two = (time_eidola(config, folder, 3, ranks)[1]["wall"]["simulate_s"] for ranks in (1, 2))
    with eidola_par.run(config, folder / "x.h5", overrides={"output.interval": "1us"}) as run:
        packets = run.counter("payload_bytes").to_numpy().T / 4096
    speed_ups = [one / projected_s(config, packets, one / 2 / packets.sum(), n) for n in RANKS]
    return [name, f"{one:.2f}", f"{one / two:.2f}x", *(f"{gain:.3g}x" for gain in speed_ups)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row(Path(sys.argv[1]), name, Path(scratch)) for name in "abf"]
    print("\n".join(columns(("", "1 rank, s", "2, measured", *map(str, RANKS)), rows)))
