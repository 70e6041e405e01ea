"""Fits a machine's parameters to measured times, by Gauss-Newton steps on simulated ones."""

import multiprocessing
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from eidola_par.calibration.parameters import PARAMETERS, Parameter, nested
from eidola_par.calibration.timing import Benchmark, Timing, time_collective
from eidola_par.config.document import Document
from eidola_par.config.settings import read_experiment
from eidola_par.engine.launch import usable_cores

LARGE_BYTES = 64 << 20

_OUTLIER = 1.2  # times the time of a larger size
_ROUNDS = 3
_LARGE_WEIGHT = 2.0  # since jobs spend their time in large collectives
# Beyond these, an error or a move from the start counts by its size, not its square. So a fit
# ignores odd sizes, and explains a gap by few parameters rather than by a little of each.
_USUAL_ERROR, _USUAL_MOVE = 0.04, 0.1
_PRIOR_WEIGHT = 0.07


@dataclass
class Case:
    name: str
    benchmark: Benchmark
    times_us: dict[int, float]

    @property
    def scored(self) -> list[int]:
        """Its sizes, less those that took much longer than a larger one."""
        sizes = sorted(self.times_us)
        fastest_us = np.minimum.accumulate([self.times_us[size] for size in sizes[::-1]])[::-1]
        return [
            size
            for size, us in zip(sizes, fastest_us, strict=True)
            if self.times_us[size] <= _OUTLIER * us
        ]

    def errors(self, predicted_us: dict[int, float]) -> dict[str, float | None]:
        """The mean absolute error over all scored sizes and over the large, and the worst."""
        errors = {size: abs(predicted_us[size] / self.times_us[size] - 1) for size in self.scored}
        large = [error for size, error in errors.items() if size >= 0.99 * LARGE_BYTES]
        mean = float(np.mean(list(errors.values())))
        return {
            "all": mean,
            "large": float(np.mean(large)) if large else None,
            "worst": max(errors.values()),
        }


Unknown = tuple[Parameter, str]  # and the network that it belongs to, if it is a transport's
Job = tuple[Benchmark, int, dict[str, Any]]


def unknowns_of(case: Case) -> list[Unknown]:
    network = str(case.benchmark.overrides.get("system.network.preset", ""))
    return [(p, network * p.key.startswith("network")) for p in PARAMETERS]


def _time(job: Job) -> Timing:
    return time_collective(*job, say=lambda _: None)


class Fit:
    """`values` start as the cases' systems have them, or as `start` says."""

    def __init__(self, cases: list[Case], start: dict[str, Any] | None = None) -> None:
        self.cases, self.values, self._crosses = cases, dict[Unknown, float](), dict[str, bool]()
        for case in cases:
            benchmark = case.benchmark
            self._crosses[case.name] = _time((benchmark, 1, {})).servers > 1
            document = Document(benchmark.config(1), benchmark.overrides)
            system = start or read_experiment(document).resolved["system"]
            self.values |= {u: u[0].number(system) for u in unknowns_of(case)}
        self.start = dict(self.values)
        self.undetermined = set(self.values)

    def _job(self, case: Case, size_bytes: int, values: dict[Unknown, float]) -> Job:
        changes = {
            f"system.{parameter.key}": parameter.setting(values[parameter, network])
            for parameter, network in unknowns_of(case)
            if self._crosses[case.name] or parameter.key.startswith("library")
        }
        return case.benchmark, size_bytes, changes

    def _simulate(self, jobs: list[Job]) -> list[Timing]:
        with ProcessPoolExecutor(usable_cores(), multiprocessing.get_context("fork")) as pool:
            return list(pool.map(_time, jobs, chunksize=4))

    def predict(self, case: Case) -> dict[int, float]:
        timings = self._simulate([self._job(case, size, self.values) for size in case.times_us])
        return {size: timing.time_us for size, timing in zip(case.times_us, timings, strict=True)}

    def improve(self, cases: list[Case]) -> None:
        """Fits to some of the cases, from the start."""
        points = [(case, size) for case in cases for size in _thinned(case.scored)]
        measured_us = np.array([case.times_us[size] for case, size in points])
        sizes_in = Counter(case.name for case, _ in points)
        weights = np.array([_LARGE_WEIGHT if size >= LARGE_BYTES else 1 for _, size in points])
        weights = weights / np.sqrt([sizes_in[case.name] for case, _ in points])
        self.values, unknowns = dict(self.start), list(self.start)
        start = np.array(list(self.start.values()))
        scales, *bounds = np.array([[p.scale, p.least, p.most] for p, _ in unknowns]).T

        def residuals(values: np.ndarray) -> np.ndarray:
            errors = np.log(np.maximum(times_us + slopes @ (values - now), 1e-3) / measured_us)
            moves = _softened((values - start) / scales, _USUAL_MOVE)
            return np.r_[weights * _softened(errors, _USUAL_ERROR), _PRIOR_WEIGHT * moves]

        for _ in range(_ROUNDS):
            now = np.array(list(self.values.values()))
            times_us, slopes = self._linearise(points, unknowns)
            best = least_squares(residuals, now.clip(*bounds), bounds=bounds, x_scale=scales).x
            moved = np.where(slopes.any(axis=0), best, now)
            self.values = dict(zip(unknowns, moved.tolist(), strict=True))
        # A value is undetermined if the data halve its plausible range or less.
        sensitivity = slopes * scales / times_us[:, None] / (2 * _USUAL_ERROR)
        variances = np.linalg.inv(sensitivity.T @ sensitivity + np.eye(len(unknowns))).diagonal()
        self.undetermined = {
            u for u, variance in zip(unknowns, variances, strict=True) if variance > 0.25
        }

    def _linearise(
        self, points: list[tuple[Case, int]], unknowns: list[Unknown]
    ) -> tuple[np.ndarray, np.ndarray]:
        timings = self._simulate([self._job(case, size, self.values) for case, size in points])
        cells = [
            (row, unknown)
            for row, ((case, _), timing) in enumerate(zip(points, timings, strict=True))
            for unknown in unknowns_of(case)
            if unknown[0].matters(case.benchmark, timing)
        ]
        jobs = [
            self._job(*points[row], self.values | {u: self.values[u] + u[0].nudge})
            for row, u in cells
        ]
        slopes = np.zeros((len(points), len(unknowns)))
        for (row, unknown), nudged in zip(cells, self._simulate(jobs), strict=True):
            gained_us = nudged.time_us - timings[row].time_us
            slopes[row, unknowns.index(unknown)] = gained_us / unknown[0].nudge
        return np.array([timing.time_us for timing in timings]), slopes

    def sections(self, network: str = "") -> dict[str, Any]:
        """The fitted settings as they nest under `system`, and what they were fitted to."""
        system = nested({
            parameter: value for (parameter, own_network), value in self.values.items()
            if parameter.key.startswith("library") or own_network == network
        })  # fmt: skip
        across = [
            c for c in self.cases if self._crosses[c.name] and unknowns_of(c)[-1][1] == network
        ]
        system["library"]["measured"] = _measured(self.cases)
        if across:
            system["network"]["transport"]["measured"] = _measured(across)
        return system if across else {"library": system["library"]}


def _softened(values: np.ndarray, usual: float) -> np.ndarray:
    return values / (1 + (values / usual) ** 2) ** 0.25


def _thinned(sizes: list[int]) -> list[int]:
    """Below a KiB and above a GiB, neighbouring sizes say the same."""
    return [
        size for index, size in enumerate(sizes) if 1 << 14 <= size <= 1 << 30 or index % 2 == 0
    ]


def _measured(cases: list[Case]) -> dict[str, Any]:
    return {
        "gpus": max(case.benchmark.gpus for case in cases),
        "size": max(max(case.times_us) for case in cases),
        "ops": sorted({case.benchmark.op for case in cases}),
    }
