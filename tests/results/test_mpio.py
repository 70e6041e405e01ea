"""Parallel HDF5. `make test-mpio` runs these under mpiexec, with an MPI build of h5py."""

from pathlib import Path

import pytest

import eidola_par
from eidola_par.engine.ranks import Ranks
from eidola_par.results import store, writer
from tests.cases import cases
from tests.helpers import eidola, save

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


def run_alone(config, folder):
    output = folder / "alone.h5"
    output.unlink(missing_ok=True)
    eidola("run", save(config, folder / "alone.yaml"), "-o", output, env={"HOME": str(Path.home())})
    return output
