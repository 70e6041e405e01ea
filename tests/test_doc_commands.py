"""The commands in the docs run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import eidola_par
from eidola_par.cache import cache_root
from tests.helpers import ROOT, SHARED, collective, experiment, save, system
from tests.test_calibration import log_of
from tests.test_docs import PAGES, blocks

pytestmark = pytest.mark.slow

# tests/install.sh installs, tests/cluster has a real Slurm, and CI runs make's targets.
STAND_INS = """
module() { :; }; pip() { :; }; python() { :; }
srun() { shift; "$@"; }
make() { command make --dry-run --directory "$ROOT" "$@"; }
"""
MODULES = sorted({
    words for page in PAGES for words in re.findall(r"`python -m (analysis[^`]*)`", page.read_text())
})  # fmt: skip
# These take from three minutes to half an hour in full, so each runs one part of its work.
PARTS = {
    "analysis.fidelity": "m.SEEDS, m.PACKET_HOPS = range(3), (1e6, 2e6); m.main()",
    "analysis.megatron": "m.RUNS = m.RUNS[:2]; m.main()",
    "analysis.scaling": "print(m.row(Path(sys.argv[1]), 'a', Path.cwd()))",
    "analysis.survey": "m.SIZES, m.large_experiments = (24,), dict; m.main()",
    "analysis.validation": "print(m.first_fit(m.read_cases(Path(sys.argv[1]))['dgx-a100']))",
}
INPUTS = {"PEERS": SHARED / "peers", "COLLECTIVES.csv": SHARED / "measured" / "collectives.csv"}


def write_inputs(folder):
    """The files that the docs speak of as the reader's own."""
    for name in ("big", "base"):
        save(experiment(system(64), collective("broadcast", "1MiB")), folder / f"{name}.yaml")
    for name, size in (("run", "1MiB"), ("before", "1MiB"), ("after", "2MiB")):
        eidola_par.run(
            experiment(system(4), collective("all_reduce", size)), folder / f"{name}.h5"
        ).close()
    for op in ("all_reduce", "alltoall"):
        rows = eidola_par.collective(op, "dgx-h100", 8, factor=32)
        (folder / f"{op}.log").write_text(log_of(rows, 8))
    for name, script in (("bin/sbatch", "echo 1"), ("eidola/bin/pip", "")):
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)


@pytest.mark.parametrize("script", blocks("sh"))
def test_shell_blocks(tmp_path, script):
    write_inputs(tmp_path)
    path = os.pathsep.join(
        [str(tmp_path / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    own = {"PATH": path, "HOME": tmp_path, "ROOT": ROOT, "EIDOLA_CACHE_DIR": cache_root()}
    for line in script.splitlines():
        done = subprocess.run(
            ["bash", "-ec", STAND_INS + line], cwd=tmp_path, env=os.environ | own,
            capture_output=True, text=True, timeout=600,
        )  # fmt: skip
        assert (done.returncode, line) == (line.startswith("eidola diff"), line), done.stderr
        assert "Traceback" not in done.stderr


@pytest.mark.parametrize("words", MODULES)
def test_analyses(tmp_path, words):
    module, *arguments = words.split()
    if INPUTS.keys() & arguments and not SHARED.is_dir():
        pytest.skip("needs the ../shared data folder")
    arguments = [INPUTS.get(word, word) for word in arguments]
    arguments += ["--figures", tmp_path] if ".studies." in module else []
    code = f"import sys, {module} as m; from pathlib import Path; {PARTS.get(module, 'm.main()')}"
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], cwd=tmp_path, capture_output=True, text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT)}, timeout=1200,
    )  # fmt: skip
    assert (done.returncode, bool(done.stdout)) == (0, True), done.stderr
    assert ".studies." not in module or list(tmp_path.glob("*.png"))
