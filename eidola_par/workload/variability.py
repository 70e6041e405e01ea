"""The `variability` section, as distributions and slowdowns."""

import itertools

import numpy as np

from eidola_par.config.variability import WIDEST_SPREAD, Variability
from eidola_par.errors import SettingError
from eidola_par.workload.isa import SLOWDOWN, Family, Op
from eidola_par.workload.kernel_times import read_ratios
from eidola_par.workload.program import Builder, Program

_USUAL_SKEW_SPREAD = 0.5


def skew(builder: Builder) -> int | None:
    if not (given := builder.settings.variability.skew):
        return None
    spread = given.spread or WIDEST_SPREAD.get(given.distribution, _USUAL_SKEW_SPREAD)
    return builder.distribution(Family[given.distribution.upper()], given.mean_ps, spread)


def jitter(builder: Builder) -> int | None:
    if not (given := builder.settings.variability.jitter):
        return None
    if given.spread:
        return builder.distribution(Family[given.distribution.upper()], 1, given.spread)
    if not given.path:
        times_ps = np.array(given.times_ps, float)
        return builder.sampled(times_ps / times_ps.mean())
    ratios = read_ratios(given.path, given.kernel)
    builder.notes.append(
        f"Jitter is drawn from {len(ratios):,} kernel times in {given.path.name}, whose standard "
        f"deviation is {ratios.std():.1%} of their mean."
    )
    return builder.sampled(ratios)


def slowdowns(builder: Builder) -> np.ndarray:
    """Where spans overlap, their factors multiply."""
    spans = [
        (builder.existing(slow.gpus, "variability", "slow", index, "gpus"), slow)
        for index, slow in enumerate(builder.settings.variability.slow)
    ]
    edges = sorted({time_ps for _, slow in spans for time_ps in (slow.from_ps, slow.until_ps)})
    parts = [np.zeros(0, SLOWDOWN)]
    for from_ps, until_ps in itertools.pairwise(edges):
        factors = np.ones(builder.topology.gpus)
        for gpus, slow in spans:
            if slow.from_ps <= from_ps < slow.until_ps:
                factors[gpus] *= slow.factor
        slowed = np.flatnonzero(factors != 1)
        parts.append(rows := np.zeros(len(slowed), SLOWDOWN))
        rows["gpu"], rows["factor"] = slowed, factors[slowed]
        rows["from_ps"], rows["until_ps"] = from_ps, until_ps
    return np.sort(np.concatenate(parts))


def refuse_without_compute(given: Variability, program: Program) -> None:
    if not (program.instructions["code"] == Op.COMPUTE).any():
        for key in ("jitter", "slow"):
            if getattr(given, key):
                cause = "this has no effect: the workload has no compute for it to stretch"
                raise SettingError(cause, "variability", key)
