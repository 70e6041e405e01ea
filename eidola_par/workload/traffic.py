"""The `traffic` step: each sender writes on its own schedule, whatever the others do."""

from pathlib import Path
from typing import Any

import numpy as np

from eidola_par.config.steps import TrafficStep
from eidola_par.config.tables import Table, is_number
from eidola_par.config.units import LONGEST_PS
from eidola_par.errors import InputError, SettingError
from eidola_par.topology.routes import mix, wire_bytes
from eidola_par.workload.isa import Family
from eidola_par.workload.program import Builder, lanes
from eidola_par.workload.routine import NOW, Routine, draw, load

_ANY_PEER = -1
_OWN_KEYS = {"target": ("incast", "hot_spot"), "share": ("hot_spot",), "path": ("matrix",)}
_MOST_MESSAGES = 10**9  # of one lane


def traffic_step(builder: Builder, step: TrafficStep, gpus: np.ndarray) -> np.ndarray:
    for key, patterns in _OWN_KEYS.items():
        if step.pattern not in patterns:
            step.refuse_if_given(f"on the {step.pattern} pattern", key)
    if step.arrivals != "bursty":
        step.refuse_if_given(f"on {step.arrivals} arrivals", "burst")
    if (step.load is None) == (step.bytes_per_s is None):
        raise SettingError("give exactly one of load and rate")
    if len(gpus) < 2:
        raise SettingError("this step needs at least two GPUs", "gpus")
    senders = builder.existing(step.senders, "senders") if step.senders else gpus
    target = gpus[0] if step.target is None else builder.existing((step.target,), "target")[0]
    for key, named in (("senders", senders), ("target", target)):
        if not np.isin(named, gpus).all():
            raise SettingError("this must be among the step's GPUs", key)

    sources, peers, shares = _streams(builder, step, gpus, gpus.tolist().index(target))
    sends = (sources != peers) & np.isin(gpus[sources], senders)
    sources, peers, shares = sources[sends], peers[sends], shares[sends]
    if not len(sources):
        raise SettingError("no GPU is left to send")
    gaps_ps = step.size_bytes * 1e12 / (_bytes_per_s(builder, step)[gpus[sources]] * shares)
    messages = step.duration_ps / gaps_ps
    if messages.max() > _MOST_MESSAGES or gaps_ps.min() < 1:
        raise SettingError(f"past the limit of {_MOST_MESSAGES:,} messages, or of one a picosecond")
    fixed = peers != _ANY_PEER
    builder.expect(gpus[sources[fixed]], gpus[peers[fixed]], step.size_bytes, messages[fixed])
    if not fixed.all():
        each = np.bincount(sources[~fixed], messages[~fixed], len(gpus)) / (len(gpus) - 1)
        builder.expect_all_pairs(gpus, step.size_bytes, each)
    gaps_ps = (gaps_ps * _burst(step)).clip(max=LONGEST_PS).round()
    return lanes(gpus[sources], _sender(builder, step, gpus), sources, peers, gaps_ps)


def _burst(step: TrafficStep) -> int:
    return step.burst if step.arrivals == "bursty" else 1


def _streams(
    builder: Builder, step: TrafficStep, gpus: np.ndarray, target: int
) -> list[np.ndarray]:
    """The sender, the peer and the share of the sender's rate of each lane, by position."""
    own = np.arange(len(gpus))
    if step.pattern == "matrix":
        if not step.path:
            raise SettingError("this key is missing", "path")
        weights = read_weights(step.path, len(gpus))
        sources, peers = weights.nonzero()
        return [sources, peers, weights[sources, peers] / weights.sum(axis=1).max()]
    shuffled = np.argsort(mix(mix(builder.settings.seed, builder.step), own), kind="stable")
    patterns: dict[str, list[tuple[Any, ...]]] = {
        "uniform": [(own, _ANY_PEER, 1.0)],
        "permutation": [(shuffled, np.roll(shuffled, -1), 1.0)],
        "incast": [(own, target, 1.0)],
        "hot_spot": [(own, target, step.share), (own, _ANY_PEER, 1 - step.share * (own != target))],
        "neighbour": [(own, np.roll(own, -1), 0.5), (own, np.roll(own, 1), 0.5)],
    }
    parts = patterns[step.pattern]
    columns = zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
    return [np.concatenate(column) for column in columns]


def _bytes_per_s(builder: Builder, step: TrafficStep) -> np.ndarray:
    """Each GPU's payload rate. A load of 1 fills its slowest port."""
    topology = builder.topology
    if step.load is None:
        return np.full(topology.gpus, step.bytes_per_s)
    ports = topology.links[topology.links["source"] < topology.gpus]
    rates = np.full(topology.gpus, 1e18)
    efficiency = step.size_bytes / wire_bytes(ports, step.size_bytes)
    np.minimum.at(rates, ports["source"], step.load * efficiency * ports["bytes_per_s"])
    return rates


def _sender(builder: Builder, step: TrafficStep, gpus: np.ndarray) -> Routine:
    code = builder.routine(3, "traffic")
    position, peer, gap_ps = code.arguments
    count, members, grain = len(gpus), builder.constants(gpus), 1 << 20
    others = builder.distribution(Family.UNIFORM, (count - 1) / 2, 3**-0.5)
    waits = builder.distribution(Family.EXPONENTIAL, grain, 1)
    due_ps, key = code.let(NOW), code.let((peer + 1) * (1 << 32))
    end_ps = code.let(due_ps + step.duration_ps)

    def wait_at_random() -> None:
        grains = code.let(draw(waits, key))  # split, so that the product fits 64 bits
        code.assign(due_ps, due_ps + gap_ps // grain * grains + gap_ps % grain * grains // grain)

    if step.arrivals != "steady":
        wait_at_random()
    with code.while_less(due_ps, end_ps):
        code.hold_until(due_ps)
        code.assign(key, key + 1)
        target = code.let(peer)
        with code.when_less(peer, 0):
            code.assign(target, (position + 1 + draw(others, key)) % count)
        with code.loop(0, _burst(step)):
            code.write(load(target + members), step.size_bytes)
        if step.arrivals == "steady":
            code.assign(due_ps, due_ps + gap_ps)
        else:
            wait_at_random()
    return code


def read_weights(path: Path, gpus: int, keep_diagonal: bool = False) -> np.ndarray:
    """A square of numbers, with or without a header row and a column of names."""
    table = Table(
        path, lambda cells: len(cells) > 1 and all(is_number(c or "0") for c in cells[1:])
        and sum(map(is_number, cells)) >= min(2, gpus - 1), "row of numbers",
    )  # fmt: skip
    rows: list[list[float]] = []
    for cells in (c for part in ([table.first_row], table.later_rows()) for c in part):
        while len(cells) > gpus + 1 and not cells[-1]:
            cells.pop()
        if len(cells) not in (gpus, gpus + 1):
            raise table.fault(f"{len(cells)} cells, but the step has {gpus} GPUs")
        if len(cells) > gpus and not cells[-1] and is_number(cells[0]) and not rows:
            raise table.fault("is the first cell a name or a weight? Fill or remove the last one")
        rows.append([float(table.number(c or "0", "a weight", 10**30)) for c in cells[-gpus:]])
    if len(rows) == gpus + 1 and rows[0] == list(range(gpus)):
        rows.pop(0)  # a header of GPU numbers
    if len(rows) != gpus:
        raise InputError(f"{len(rows)} rows, but the step has {gpus} GPUs", path)
    weights = np.array(rows)
    if not keep_diagonal:
        np.fill_diagonal(weights, 0)
    if not weights.any():
        raise InputError("every weight between two GPUs is zero", path)
    return weights
