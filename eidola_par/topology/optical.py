"""An optical circuit switch: a link between every two ends, dark unless a circuit is set on it."""

import numpy as np

from eidola_par.config.shapes import Optical
from eidola_par.config.system import Fabric
from eidola_par.errors import SettingError
from eidola_par.topology.graph import Topology, Wiring

_MOST_ENDS = 1024
_KEEPING = 1e-6  # of a circuit's worth, so that an idle one stays


def optical(gpus: int, shape: Optical, fabric: Fabric) -> Topology:
    each = shape.gpus_per_switch
    count = -(-gpus // (each or 1))
    if not shape.ports < count <= _MOST_ENDS:
        cause = f"this joins {count:,} GPUs or switches; it needs more than its ports, up to {_MOST_ENDS:,}"
        raise SettingError(cause, "topology")
    for phase, circuits in enumerate(shape.schedule or []):
        pairs = np.array(circuits, object).reshape(-1, 2)
        if (pairs >= count).any() or (pairs[:, 0] == pairs[:, 1]).any():
            cause = f"a circuit is two different numbers from 0 to {count - 1}"
            raise SettingError(cause, "topology", "schedule", phase)
        if any(np.bincount(own, minlength=1).max() > shape.ports for own in pairs.T.astype(int)):
            cause = f"more circuits leave or reach one end than its {shape.ports} ports"
            raise SettingError(cause, "topology", "schedule", phase)

    wiring, ends = Wiring(gpus), np.arange(gpus)
    if each:
        ends = wiring.add_switches([f"leaf{index}" for index in range(count)], 1, fabric.switch)
    buffer_bytes = fabric.switch.buffer_bytes if each else 0
    links = wiring.connect_all(ends[None, :], fabric.link, fabric.switch, buffer_bytes)[0]
    if each:
        wiring.attach_gpus(ends, each, fabric.link, fabric.switch)
    wiring.route_round(ends, 0, np.arange(count), each or 1, links[:, :, None])
    topology = wiring.finish()
    topology.links["is_circuit"][: count * (count - 1)] = 1
    return topology


def ends_of(topology: Topology) -> tuple[int, int]:
    """The first node that circuits join, and how many there are."""
    ends = topology.links["source"][topology.links["is_circuit"] > 0]
    return int(ends[0]), int(ends[-1] - ends[0]) + 1


def follows_demand(shape: Optical) -> bool:
    return shape.rewire == "demand" and not shape.schedule


def ever_lit(shape: Optical, count: int) -> np.ndarray:
    lit = np.full((count, count), not shape.schedule)
    for start, end in (circuit for circuits in shape.schedule or [] for circuit in circuits):
        lit[start, end] = True
    return lit


def check_schedule(shape: Optical, topology: Topology, carries: np.ndarray) -> None:
    """Refuses a schedule that never lights a link that `carries` traffic."""
    first, count = ends_of(topology)
    used = topology.links[carries & (topology.links["is_circuit"] > 0)]
    pairs = used["source"] - first, used["target"] - first
    for start, end in np.transpose(pairs)[~ever_lit(shape, count)[pairs]]:
        cause = f"the workload needs a circuit from {start} to {end}, and this has none"
        raise SettingError(cause, "system", "network", "topology", "schedule")


def scheduled(shape: Optical, count: int, period: int) -> np.ndarray:
    """The circuits from each end to each in one period. A rotor steps through all distances."""
    circuits, ends = np.zeros((count, count), np.int64), np.arange(count)
    if shape.schedule:
        pairs = np.array(shape.schedule[period % len(shape.schedule)], np.int64).reshape(-1, 2)
        np.add.at(circuits, tuple(pairs.T), 1)
    else:
        for turn in range(period * shape.ports, (period + 1) * shape.ports):
            circuits[ends, (ends + 1 + turn % (count - 1)) % count] += 1
    return circuits


def for_demand(shape: Optical, periods: np.ndarray, before: np.ndarray) -> np.ndarray:
    """The circuits that carry most in the next period, given each pair's backlog in periods."""
    from scipy.optimize import linear_sum_assignment

    circuits, lit_share = np.zeros_like(before), 1 - shape.dark_ps / shape.period_ps
    for _ in range(shape.ports):
        stays = circuits < before
        carried = np.minimum((periods - circuits).clip(0), np.where(stays, 1, lit_share))
        # Any backlog beats an idle circuit, and the longer of two that fill a period goes first.
        worth = carried + _KEEPING * (stays + 4 * (carried > 0) + periods / (1 + periods))
        np.fill_diagonal(worth, -np.inf)
        circuits[linear_sum_assignment(worth, maximize=True)] += 1
    return circuits
