"""From the ranks that were recorded to the GPUs of a step: copies, wider groups and other speeds."""

import dataclasses
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from eidola_par.config import presets
from eidola_par.config.gpu import Gpu
from eidola_par.config.steps import TraceStep
from eidola_par.config.units import format_time
from eidola_par.errors import InputError, SettingError, suggest
from eidola_par.workload.collectives.selection import OPS_OF
from eidola_par.workload.collectives.step import Collective
from eidola_par.workload.program import NOT_RECORDED, Builder
from eidola_par.workload.routine import Operand, Routine, draw, load
from eidola_par.workload.trace.matching import Match, by_rank, world_size
from eidola_par.workload.trace.recording import Recording

CALL_WIDTH = 4  # a routine, its first call and flag, and a position; a routine of -1 does nothing
_SAMPLES = 4096
_MOST_LISTED = 8


class Scaling:
    """`replicas` has a row of GPUs for each copy of the whole job."""

    def __init__(
        self, builder: Builder, step: TraceStep, recorded: list[Recording], gpus: np.ndarray
    ) -> None:
        self.builder, self.step, self.originals = builder, step, by_rank(recorded)
        ranks = world_size(self.originals)
        if step.scale and ranks == 1:  # the trace does not say how many it had
            ranks = len(gpus)
        if ranks > len(gpus) or (
            len(gpus) % ranks if step.scale else step.gpus and ranks != len(gpus)
        ):
            raise SettingError(
                f"the trace has {ranks} ranks, but this step has {len(gpus)} GPUs", "path"
            )
        self.replicas = (gpus if step.scale else gpus[:ranks]).reshape(-1, ranks)
        self.recordings = self._filled(ranks)
        self._factor, self._spread = self._compute_scale(), -1
        if step.host_clip_ps is not None:
            builder.notes.append(f"Host stalls were cut to {format_time(step.host_clip_ps)}.")

    def _filled(self, ranks: int) -> list[Recording]:
        present, step = {own.rank: own for own in self.originals}, self.step
        missing = [rank for rank in range(ranks) if rank not in present]
        listed = ", ".join(map(str, missing[:_MOST_LISTED])) + ", ..." * (
            len(missing) > _MOST_LISTED
        )
        if missing and not step.scale:
            cause = f"the job had {ranks} ranks, but no trace is of rank {listed}"
            raise InputError(f"{cause}; `scale: true` copies those that are here", step.path)
        if missing:
            self.builder.notes.append(
                f"The trace lacks rank {listed}; they are copies of the others."
            )
        elif step.scale and len(self.replicas) == 1:
            raise SettingError(f"this has no effect: the trace has all {ranks} ranks", "scale")
        copies = (
            dataclasses.replace(self.originals[rank % len(present)], rank=rank) for rank in missing
        )
        return sorted([*self.originals, *copies], key=lambda own: own.rank)

    def _compute_scale(self) -> float:
        step, factor = self.step, self.step.compute_scale
        if step.recorded_on:
            if (name := step.recorded_on.lower()) not in (known := presets.names("gpu")):
                raise SettingError(f"unknown GPU {name!r}; {suggest(name, known)}", "recorded_on")
            then = Gpu.model_validate(presets.expand({"preset": name}, ("gpu",))).flops_per_s
            if not (then and (now := self.builder.settings.system.gpu.flops_per_s)):
                raise SettingError("both GPUs need `flops`", "recorded_on")
            factor *= then / now
        if factor != 1:
            self.builder.notes.append(f"Kernels take {factor:.3g}x their recorded times.")
        return factor

    def host_ps(self, recorded_ns: Any) -> Any:
        time_ps = np.clip(recorded_ns * 1000, 0, self.step.host_clip_ps)
        return np.round(time_ps * self.step.host_scale).astype(np.int64)

    def kernel_times_ns(
        self, kernels: dict[int, tuple[list[str], np.ndarray]]
    ) -> dict[int, np.ndarray]:
        """From each rank's names and times. With `vary`, a kernel starts from its mean over ranks."""
        times_ns = {rank: own for rank, (_, own) in kernels.items()}
        if self.step.vary:
            keys: dict[tuple[str, int], int] = defaultdict(lambda: len(keys))
            alike = {}
            for rank, (names, _) in kernels.items():
                seen: Counter[str] = Counter()
                alike[rank] = np.array(
                    [seen.update([name]) or keys[name, seen[name]] for name in names], int
                )
            key, time_ns = (np.concatenate(list(own.values())) for own in (alike, times_ns))
            counts = np.bincount(key)
            means_ns = np.bincount(key, time_ns) / counts
            self._sample(time_ns, means_ns[key], (counts > 1)[key] & (means_ns[key] > 0))
            times_ns = {rank: means_ns[own] for rank, own in alike.items()}
        return {
            rank: np.round(own * self._factor).astype(np.int64) for rank, own in times_ns.items()
        }

    def _sample(self, times_ns: np.ndarray, means_ns: np.ndarray, telling: np.ndarray) -> None:
        """Long kernels count for more, since short ones are mostly noise."""
        if not telling.any():
            raise SettingError("this needs kernels that two ranks of the trace share", "vary")
        ratios, chances = (
            times_ns[telling] / means_ns[telling],
            (np.arange(_SAMPLES) + 0.5) / _SAMPLES,
        )
        samples = np.quantile(ratios, chances, weights=means_ns[telling], method="inverted_cdf")
        self._spread = self.builder.sampled(1000 * samples / samples.mean() + 0.5)
        self.builder.notes.append(
            f"Each GPU draws its kernels' times from the spread between ranks: {samples.std():.1%}."
        )

    def kernel_ps(self, time_ns: Operand, key: Operand) -> Operand:
        return time_ns * (draw(self._spread, key) if self.step.vary else 1000)

    def call_tables(self, matches: list[Match]) -> list[np.ndarray]:
        """For each rank and replica, the address of the calls that stand for its collectives."""
        places = {own.rank: own.communication_places() for own in self.originals}
        tables = [
            np.full((len(self.replicas), len(places[own.origin]), CALL_WIDTH), -1)
            for own in self.recordings
        ]
        widened = self._widened(matches)
        for match in matches:
            members = self.replicas[:, list(match.ranks)]
            is_wide = match.group in widened and not match.is_message
            if members.size == 1 or (len(match.ranks) == 1 and not is_wide):
                continue
            groups = members.reshape(1, -1) if is_wide else members
            calls = np.array([self._prepare(match, tuple(row), is_wide) for row in groups.tolist()])
            positions = np.indices(groups.shape)[1].reshape(members.shape)
            for index, (rank, kernel) in enumerate(zip(match.ranks, match.kernels, strict=True)):
                own = tables[rank][:, places[self.recordings[rank].origin][kernel]]
                own[:, :-1], own[:, -1] = calls, positions[:, index]
        return [self.builder.constants(own) + own[0].size * np.arange(len(own)) for own in tables]

    def _widened(self, matches: list[Match]) -> set[str]:
        groups = list(dict.fromkeys(match.group for match in matches if not match.is_message))
        wanted, ranks = self.step.widen, self.replicas.shape[1]
        if len(self.replicas) == 1:
            self.step.refuse_if_given(
                f"unless `scale` has more GPUs than the trace's {ranks} ranks", "widen"
            )
            return set()
        if wanted is None and len(groups) > 1:
            raise SettingError(
                f"say which groups are data-parallel, of {', '.join(groups)}", "widen"
            )
        for name in set(wanted or ()) - set(groups):
            raise SettingError(f"the trace has no group {name!r}; {suggest(name, groups)}", "widen")
        chosen = groups if wanted is None else wanted
        self.builder.notes.append(
            f"The trace's {ranks} ranks were copied {len(self.replicas)} times. Groups taken as "
            f"data-parallel, and widened with their sizes kept: {', '.join(chosen) or 'none'}."
        )
        return set(chosen)

    def _prepare(self, match: Match, gpus: tuple[int, ...], is_wide: bool) -> tuple[int, ...]:
        sizes, algorithm = None if is_wide else match.uneven_sizes(), self.step.algorithm
        fits = not sizes and match.op in OPS_OF.get(algorithm, (match.op,))
        collective = Collective.of(
            self.builder,
            match.op,
            max(match.sizes_bytes),
            gpus,
            algorithm if fits else "auto",
            sizes=sizes,
        )
        is_comparable = match.recorded_ns and not self.step.scale
        recorded_ps = match.recorded_ns * 1000 if is_comparable else NOT_RECORDED
        return collective.routine.number, *collective.prepare(recorded_ps=recorded_ps)

    def call(self, code: Routine, address: Operand) -> None:
        with code.when_less(-1, load(address)):
            code.fork(*(load(address + column) for column in range(CALL_WIDTH)), 0, 1)
            code.join()
