"""Starts ranks on this machine. The job goes to them in a file, and its outcome comes back so."""

import contextlib
import importlib.metadata
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from eidola_par.engine.launch import on_stop_signals, usable_cores
from eidola_par.errors import InputError, RunError

_SHORT_RUN_S = 4  # until then, an import here would take a core from the ranks
_OPEN_MPI_DEFAULTS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def launch(job: object, ranks: int) -> Path:
    command, environment = mpiexec(ranks)
    with tempfile.TemporaryDirectory(prefix="eidola-") as folder:
        request = Path(folder, "job")
        request.write_bytes(pickle.dumps(job))
        # In a session of its own, Ctrl-C reaches the ranks only as our request to stop.
        with subprocess.Popen(
            [*command, sys.executable, "-P", "-m", "eidola_par.cluster.worker", request],
            env=environment, stdin=subprocess.PIPE, bufsize=0, start_new_session=True,
        ) as process:  # fmt: skip

            def ask_to_stop() -> None:
                with contextlib.suppress(BrokenPipeError):
                    assert process.stdin
                    process.stdin.write(b"\n")

            with on_stop_signals(ask_to_stop):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_SHORT_RUN_S)
                importlib.import_module("eidola_par.report.run")  # the caller's next need
                process.wait()
        if not (reply := request.with_name("outcome")).exists():
            raise RunError(f"the ranks failed (mpiexec gave status {process.returncode})")
        outcome = pickle.loads(reply.read_bytes())
    if isinstance(outcome, InputError):
        raise outcome
    return outcome


def mpiexec(ranks: int) -> tuple[list[str], dict[str, str]]:
    """The command that starts ranks with the MPI library that they will load."""
    environment = _OPEN_MPI_DEFAULTS | dict(os.environ)
    program = shutil.which("mpiexec", path=Path(sys.prefix, "bin")) or shutil.which("mpiexec")
    if "MPI4PY_LIBMPI" in environment:
        program = shutil.which("mpiexec")
    else:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            files = {f.name: str(f.locate()) for f in importlib.metadata.files("mpich") or []}
            if library := files.get("libmpi.so.12") or files.get("libmpi.12.dylib"):
                program, environment["MPI4PY_LIBMPI"] = files["mpiexec"], library
    if not program:
        raise InputError(
            "-n needs MPI, and no mpiexec was found. Load your cluster's MPI module, or install "
            "this package with its `mpich` extra"
        )
    if ranks > usable_cores():  # waiting ranks must give up their core
        environment.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")
        environment.setdefault("OMPI_MCA_mpi_yield_when_idle", "1")
    return [program, "-n", str(ranks)], environment
