"""A collective that is ready to be called, and the `collective` step."""

import runpy
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eidola_par.config.steps import CollectiveStep
from eidola_par.errors import InputError, SettingError, suggest
from eidola_par.workload.collectives import exchanges, rings, tori, trees
from eidola_par.workload.collectives.call import Call
from eidola_par.workload.collectives.group import make_group
from eidola_par.workload.collectives.selection import choose, supports
from eidola_par.workload.isa import FIRST_CALL_FLAG, WHOLE_GPU, Activity
from eidola_par.workload.program import Builder, lanes
from eidola_par.workload.routine import NOW, Operand, Routine
from eidola_par.workload.traffic import read_weights

ROOTED = ("broadcast", "reduce")
ALGORITHMS: dict[str, Callable[[Call], None]] = {
    "ring": rings.ring,
    "tree": trees.tree,
    "nvls": trees.nvls,
    "direct": exchanges.direct,
    "halving_doubling": exchanges.halving_doubling,
    "hierarchical": exchanges.hierarchical,
    "pxn": exchanges.pxn,
    "torus": tori.by_dimension,
}

Sizes = tuple[tuple[int, ...], ...]  # the bytes from each position to each


@dataclass
class Collective:
    builder: Builder
    call: Call
    algorithm: str
    routine: Routine  # takes what `prepare` returns, the position, and the range of calls to make

    @staticmethod
    def of(
        builder: Builder, op: str, size_bytes: int, gpus: tuple[int, ...], algorithm: str = "auto",
        protocol: str = "auto", sizes: Sizes | None = None, path: Path | None = None,
    ) -> "Collective":  # fmt: skip
        return builder.shared(_compile, op, size_bytes, gpus, algorithm, protocol, sizes, path)

    def prepare(self, count: int = 1, **more: int) -> tuple[int, int]:
        """Declares some calls and their traffic. Returns the first's number and its first flag."""
        call, builder = self.call, self.builder
        builder.uses[call] += count
        protocol = call.protocol if builder.settings.system.library else ""
        number = builder.calls(
            call.op, self.algorithm, protocol, call.size, call.count, count=count, **more
        )
        return number, builder.call_flags(count * _flags_of(call))

    def run(
        self, code: Routine, prepared: tuple[int, int], position: Operand, index: Operand = 0
    ) -> None:
        """Makes one of the prepared calls from another routine, and waits for it."""
        code.fork(self.routine.number, *prepared, position, index, index + 1)
        code.join()


def _flags_of(call: Call) -> int:
    return min(call.channels, call.flag_channels) * call.flags_per_channel


def _compile(
    builder: Builder, op: str, size_bytes: int, gpus: tuple[int, ...], algorithm: str, protocol: str,
    sizes: Sizes | None, path: Path | None,
) -> Collective:  # fmt: skip
    if len(gpus) < 2:
        raise SettingError("this step needs at least two GPUs", "gpus")
    group, library = builder.shared(make_group, gpus), builder.settings.system.library
    if protocol != "auto" and (
        not library or op in ("alltoall", "sendrecv") or algorithm == "nvls"
    ):
        raise SettingError(
            "this has no effect without a library, on nvls or on an exchange", "protocol"
        )
    if sizes:
        if algorithm not in ("auto", "direct"):
            raise SettingError("an uneven alltoall is always direct", "algorithm")
        algorithm = "direct"
    if not path and algorithm != "auto":
        if algorithm not in ALGORITHMS:
            raise SettingError(
                f"unknown algorithm {algorithm!r}; {suggest(algorithm, ['auto', *ALGORITHMS])}",
                "algorithm",
            )
        if reason := supports(algorithm, op, group):
            raise SettingError(f"{algorithm} {reason}", "algorithm")
    chosen, protocol = choose(
        library, op, size_bytes, group, "ring" if path else algorithm, protocol
    )
    call = Call(builder, op, size_bytes, group, protocol, np.array(sizes) if sizes else None)
    if path:
        _run_users_code(path, algorithm, call)
    else:
        ALGORITHMS[chosen](call)
    return Collective(builder, call, algorithm if path else chosen, _caller(builder, call))


def _run_users_code(path: Path, name: str, call: Call) -> None:
    try:
        functions = {key.lower(): value for key, value in runpy.run_path(str(path)).items()}
        if not callable(functions.get(name)):
            raise SettingError(f"{path.name} has no function {name!r}", "algorithm")
        functions[name](call)
    except SettingError:
        raise
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        raise InputError(
            f"{type(error).__name__}: {error}", path, lines[-1] if lines else None
        ) from error


def _caller(builder: Builder, call: Call) -> Routine:
    library, code = builder.settings.system.library, builder.routine(5)
    first_call, first_flag, position, first, end = code.arguments
    taken, launch_ps, least_ps = _share_taken(builder, call), library.launch_ps if library else 0, 0
    if library and library.launched_by == "single_thread":  # it launches on each GPU in turn
        local = max(map(len, call.group.servers))
        launch_ps += (local - 1) * library.thread_launch_ps // 2  # the mean GPU's wait for its turn
        least_ps = local * library.thread_launch_ps
    with code.loop(first, end) as index:
        since = code.let(NOW)
        flags = code.let(
            (first_flag + index * _flags_of(call)) % (FIRST_CALL_FLAG - _flags_of(call))
            + FIRST_CALL_FLAG
        )
        code.hold(launch_ps)
        code.take(taken)
        with code.loop(0, call.channels) as channel:
            own_flags = flags + channel % call.flag_channels * call.flags_per_channel
            code.fork(call.code.number, own_flags, position, channel)
        code.join()
        code.take(-taken)
        with code.loop(0, min(call.channels, call.flag_channels)) as channel:
            for flag in sorted(call.flags):
                code.forget(flags + channel * call.flags_per_channel + flag)
        if least_ps:
            code.hold(since + least_ps - NOW)
        code.mark(since, Activity.COLLECTIVE, first_call + index)
    return code


def _share_taken(builder: Builder, call: Call) -> int:
    """Of the GPU, from kernels that run meanwhile: its compute units, or its memory if that is more."""
    system, group = builder.settings.system, call.group
    if not system.library:
        return 0
    units = system.library.compute_units / (system.gpu.compute_units or np.inf)
    rate = min(call.local_rate, call.network_rate * group.rails)
    memory = 2 * rate / (system.gpu.memory.bytes_per_s or np.inf)  # read to send, and written
    return round(WHOLE_GPU * min(max(units, memory), 1))


def collective_step(builder: Builder, step: CollectiveStep, gpus: np.ndarray) -> np.ndarray:
    if step.op not in ROOTED and step.root is not None:
        raise SettingError(f"this has no effect: {step.op} has no root", "root")
    if step.root is not None:
        if (root := builder.existing((step.root,), "root")[0]) not in gpus:
            raise SettingError(f"GPU {step.root} is not among this step's GPUs", "root")
        gpus = np.roll(gpus, -gpus.tolist().index(root))
    sizes = None
    if step.matrix:
        if step.op != "alltoall":
            raise SettingError("this has an effect only on an alltoall", "matrix")
        weights = read_weights(step.matrix.path, len(gpus), keep_diagonal=True)
        sizes = tuple(
            map(tuple, (weights * step.size_bytes / weights.sum(axis=1).max()).astype(int).tolist())
        )
    collective = Collective.of(
        builder,
        step.op,
        step.size_bytes,
        tuple(gpus.tolist()),
        step.algorithm,
        step.protocol,
        sizes,
        step.path,
    )
    return lanes(
        gpus,
        collective.routine,
        *collective.prepare(step.repeat),
        np.arange(len(gpus)),
        0,
        step.repeat,
    )
