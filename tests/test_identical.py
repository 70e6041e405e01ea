"""One answer, on any number of ranks and with the JIT off."""

import os
import subprocess
import sys

import pytest

import eidola_par
from eidola_par.cluster.launcher import mpiexec
from tests.cases import cases
from tests.helpers import save

RUN_ALL = """
import sys, pathlib, eidola_par
for config in sorted(pathlib.Path(sys.argv[1]).glob("*.yaml")):
    eidola_par.run(config, pathlib.Path(sys.argv[2], config.stem + ".h5"))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    for name, config in cases(folder).items():
        eidola_par.run(save(config, folder / f"{name}.yaml"), folder / f"{name}.h5")
    return folder


def compare(folder, tmp_path, launcher, environment):
    command = [*launcher, sys.executable, "-c", RUN_ALL, folder, tmp_path]
    subprocess.run(command, env=environment, check=True, timeout=240)
    changes = {p.stem: eidola_par.diff(p, tmp_path / p.name) for p in folder.glob("*.h5")}
    assert changes == {name: [] for name in cases(tmp_path)}


@pytest.mark.parametrize("ranks", [2, 3, 5])
def test_any_number_of_ranks(folder, tmp_path, ranks):
    compare(folder, tmp_path, *mpiexec(ranks))
    assert eidola_par.summary(tmp_path / "packets.h5")["ranks"] == ranks


@pytest.mark.slow
def test_without_the_jit(folder, tmp_path):
    compare(
        folder,
        tmp_path,
        [],
        os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONWARNINGS": "error::RuntimeWarning"},
    )
