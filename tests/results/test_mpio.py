"""Parallel HDF5. `make test-mpio` runs these under mpiexec, with an MPI build of h5py."""

import os
from pathlib import Path

import pytest

import eidola_par
from eidola_par.engine.ranks import Ranks
from eidola_par.results import store, writer
from tests.cases import cases
from tests.helpers import collective, eidola, experiment, save, system

CLEAN = {"HOME": str(Path.home()), "PATH": os.defpath}  # without the launcher's variables
pytestmark = pytest.mark.mpi(min_size=2)


@pytest.mark.parametrize("tiny_memory", [False, True])
def test_both_writers_give_what_one_rank_gives(tmp_path, monkeypatch, tiny_memory):
    if tiny_memory:
        monkeypatch.setattr(store, "MEMORY_BYTES", 1000)
        monkeypatch.setattr(writer, "SLAB_BYTES", 20_000)
    ranks = Ranks.world()
    folder = ranks.on_first(lambda: tmp_path)
    for name, config in ranks.on_first(lambda: cases(folder)).items():
        alone = ranks.on_first(lambda config=config: run_alone(config, folder))
        for kind, overrides in (("mpio", {}), ("serial", {"output.writer": "serial"})):
            with eidola_par.run(
                config, folder / f"{name}-{kind}.h5", overrides=overrides
            ) as result:
                assert (result.run["writer"], result.run["ranks"]) == (kind, ranks.size)
                assert eidola_par.diff(alone, result) == []
        ranks.meet()


def test_a_run_stopped_on_these_ranks_resumes_on_two_with_either_writer(tmp_path):
    ranks = Ranks.world()
    folder = ranks.on_first(lambda: tmp_path)
    config = ranks.on_first(
        lambda: experiment(system(8), collective("all_reduce", "8GiB"), fidelity="packet")
    )
    alone = ranks.on_first(lambda: run_alone(config, folder))
    for kind in ("mpio", "serial"):
        output = folder / f"{kind}.h5"
        with eidola_par.run(
            config, output, overrides={"output.writer": kind}, max_wall="300ms"
        ) as stopped:
            assert (stopped.status, stopped.end_ps > 0) == ("interrupted", True)
        ranks.meet()
        ranks.on_first(lambda output=output: eidola("resume", output, "-n", 2, env=CLEAN))
        assert (eidola_par.summary(output)["writer"], eidola_par.diff(alone, output)) == (kind, [])


def run_alone(config, folder):
    output = folder / "alone.h5"
    output.unlink(missing_ok=True)
    eidola("run", save(config, folder / "alone.yaml"), "-o", output, env=CLEAN)
    return output
