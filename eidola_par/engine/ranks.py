"""The processes of a run. A lone process needs no MPI library."""

import os
import pickle
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from eidola_par.engine.launch import launched_here, launched_size
from eidola_par.errors import InputError

Value = TypeVar("Value")

_NAP_S = 50e-6


class Ranks:
    """The collective operations that a run needs. All ranks call them in the same order."""

    def __init__(self, comm: Any = None) -> None:
        self.comm = comm
        self.rank: int = comm.rank if comm else 0
        self.size: int = comm.size if comm else 1
        # All ranks must agree, since a blocking collective does not match a non-blocking one.
        crowded = launched_here() > (os.cpu_count() or 1)
        self.shares_cores = bool(comm) and any(comm.allgather(crowded))
        self.on_one_machine = True
        if comm:
            from mpi4py import MPI

            near = comm.Split_type(MPI.COMM_TYPE_SHARED)
            self.on_one_machine = near.size == self.size
            near.Free()

    @classmethod
    def world(cls) -> "Ranks":
        """The ranks that a launcher gave this process."""
        expected = launched_size()
        if expected == 1:
            return cls()
        os.environ.setdefault("MPI4PY_RC_THREAD_LEVEL", "funneled")
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise InputError(
                f"started as {expected} ranks, but no MPI library could be loaded; "
                "load your cluster's MPI module, or install the `mpich` extra"
            ) from error
        if MPI.COMM_WORLD.size != expected:
            raise InputError(
                f"the launcher started {expected} lone copies, not {expected} ranks of one job: "
                f"it does not match the MPI library in use ({MPI.get_vendor()[0]}). Use that "
                "library's mpiexec, or srun --mpi=pmi2 (MPICH) or --mpi=pmix (Open MPI)"
            )
        return cls(MPI.COMM_WORLD)

    @property
    def library(self) -> str:
        if not self.comm:
            return "none"
        from mpi4py import MPI

        name, version = MPI.get_vendor()
        return f"{name} {'.'.join(map(str, version))}"

    def wait(self, is_done: Callable[[], Any]) -> None:
        """MPI waits by spinning, which starves the other ranks where they outnumber the cores."""
        while not is_done():
            if self.shares_cores:
                time.sleep(_NAP_S)

    def meet(self) -> None:
        """Waits for all ranks, at leisure."""
        if self.comm:
            arrived = self.comm.Ibarrier()
            while not arrived.Test():
                time.sleep(10 * _NAP_S)

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value on rank 0, and nothing on the others."""
        values = self.deal([value] + [None] * (self.size - 1))
        return values if self.rank == 0 else []

    def deal(self, values: list[Any]) -> list[Any]:
        """Sends `values[r]` to rank r, and returns what each rank sent here. None costs nothing."""
        if not self.comm:
            return values
        parts = [b"" if value is None else pickle.dumps(value, 5) for value in values]
        sizes, coming = np.array(list(map(len, parts))), np.zeros(self.size, np.int64)
        self.wait(self.comm.Ialltoall(sizes, coming).Test)
        sent, received = b"".join(parts), np.zeros(coming.sum(), np.uint8)
        self.wait(self.comm.Ialltoallv([sent, sizes], [received, coming]).Test)
        return [
            pickle.loads(p.data) if len(p) else None
            for p in np.split(received, coming.cumsum()[:-1])
        ]

    def combine(self, values: np.ndarray, operation: str = "SUM") -> np.ndarray:
        """The element-wise SUM, MIN or MAX over all ranks."""
        values = np.array(values)
        if self.comm:
            from mpi4py import MPI

            self.wait(self.comm.Iallreduce(MPI.IN_PLACE, values, getattr(MPI, operation)).Test)
        return values

    def any(self, is_true: bool) -> bool:
        return bool(self.combine(np.array([int(is_true)]), "MAX")[0])

    def on_first(self, work: Callable[[], Value]) -> Value:
        """Does `work` on rank 0 alone. Every rank gets its value, or its refusal."""
        if not self.comm:
            return work()
        outcome: Any = None
        if self.rank == 0:
            try:
                outcome = work()
            except InputError as error:
                outcome = error
        self.meet()
        outcome = self.comm.bcast(outcome)
        if isinstance(outcome, InputError):
            raise outcome
        return outcome

    def abort(self, status: int) -> None:
        """Ends every rank after an error that only this one knows of."""
        if self.comm:
            sys.stderr.flush()
            time.sleep(0.1)  # the launcher drops output that it has not yet forwarded
            self.comm.Abort(status)
            os._exit(status)  # MPICH may return before the launcher has ended this process
