"""What a process can learn from whoever started it, without loading MPI."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Not SLURM_NTASKS: the batch script has that too.
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


def _first_set(variables: tuple[str, ...], default: int) -> int:
    return next((int(os.environ[name]) for name in variables if name in os.environ), default)


def launched_size() -> int:
    """How many copies of this program a launcher started."""
    return _first_set(_SIZE_VARIABLES, 1)


def launched_here() -> int:
    """How many of them share this machine, if the launcher says."""
    return _first_set(("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE"), 1)


def launched_rank() -> int:
    return _first_set(_RANK_VARIABLES, 0) if launched_size() > 1 else 0


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def on_stop_signals(action: Callable[[], None], keyboard: bool = True) -> Iterator[None]:
    numbers = _STOP_SIGNALS[not keyboard :]
    if threading.current_thread() is not threading.main_thread():
        numbers = ()
    before = [signal.signal(number, lambda *_: action()) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler or signal.SIG_DFL)
