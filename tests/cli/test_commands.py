import json
import os
import signal
import subprocess
import sys

import pytest

import eidola_par
from eidola_par.cluster.launcher import mpiexec
from tests.helpers import collective, command_line, eidola, experiment, program, save, system

SMALL = experiment(system(4), collective("all_reduce", "1MiB"))
ENDLESS = experiment(system(8), collective("all_reduce", "1TiB"), fidelity="packet")
FIELDS = {
    "status", "time_us", "gpus", "ranks", "fidelity", "writer", "payload_bytes_sent",
    "payload_bytes_delivered", "packet_hops", "flag_reads", "collectives", "busiest_links", "wall",
}  # fmt: skip


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("example", eidola_par.examples())
def test_every_example_runs(example):
    assert eidola_par.run(eidola_par.init(example)[0]).status == "complete"


def test_from_an_example_to_a_comparison(tmp_path):
    assert "incast" in eidola("init").stdout
    assert eidola("init", "incast").returncode == 0
    assert "predicted speed-up" in eidola("check", "incast.yaml", "-n", 2).stdout
    assert "Complete in" in eidola("run", "incast.yaml").stdout
    assert eidola("run", "incast.yaml", "-n", 2, "-o", "two.h5").returncode == 0
    figures = json.loads(eidola("summary", "two.h5", "--json").stdout)
    assert figures.keys() >= FIELDS
    assert figures["wall"].keys() == {"setup_s", "compile_s", "simulate_s", "sync_s", "write_s"}
    assert (figures["ranks"], eidola("diff", "incast.h5", "two.h5").returncode) == (2, 0)
    eidola("run", "incast.yaml", "-o", "slow.h5", "--set", "system.network.link.latency=2us")
    changed = eidola("diff", "incast.h5", "slow.h5")
    assert changed.returncode == 1
    assert "181.06 us" in changed.stdout
    (tmp_path / "incast.cm").write_text("mine")
    assert eidola("init", "incast").returncode == 2
    assert (tmp_path / "incast.cm").read_text() == "mine"


@pytest.mark.parametrize("way", ["alone", "-n", "mpiexec"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--set", "sed=1"], "did you mean seed?"), (["-o", "no/out.h5"], "cannot write")],
)
def test_bad_input_is_refused_once_and_destroys_nothing(tmp_path, way, arguments, message):
    (tmp_path / "x.h5").write_text("earlier")
    launcher, environment = mpiexec(3) if way == "mpiexec" else ([], None)
    done = eidola(
        "run", save(SMALL, tmp_path / "x.yaml"), *arguments, *(["-n", 3] if way == "-n" else []),
        launcher=launcher, env=environment,
    )  # fmt: skip
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
    assert sorted(os.listdir()) == ["x.h5", "x.yaml"]
    assert (tmp_path / "x.h5").read_text() == "earlier"


def test_the_result_never_replaces_the_settings(tmp_path):
    assert eidola("run", save(SMALL, tmp_path / "x.yaml"), "-o", "x.yaml").returncode == 2


def test_a_deadlock_ends_with_status_3(tmp_path):
    stuck = experiment(system(4), program((2, {"compute": "5us"}, {"wait": "ready"})))
    done = eidola("run", save(stuck, tmp_path / "x.yaml"), "-n", 2)
    assert done.returncode == 3
    assert "GPU 2, lane 0: waits for 'ready' since 5 us" in done.stderr


def test_lone_copies_are_detected(tmp_path):
    environment = os.environ | {"SLURM_STEP_NUM_TASKS": "4"}
    done = eidola("run", save(SMALL, tmp_path / "x.yaml"), env=environment)
    assert done.returncode == 2
    assert "4 lone copies" in done.stderr


def test_an_error_on_one_rank_ends_all(tmp_path):
    script = (
        "import eidola_par, eidola_par.simulation as s, eidola_par.engine.launch as l\n"
        "if l.launched_rank() == 1: s.share_of = None\n"
        "eidola_par.run('x.yaml')"
    )
    save(SMALL, tmp_path / "x.yaml")
    launcher, environment = mpiexec(3)
    command = [*launcher, sys.executable, "-c", script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "TypeError" in done.stderr) == (1, True)
    assert not (tmp_path / "x.h5").exists()


def test_the_wall_limit_stops_a_run(tmp_path):
    assert eidola("run", save(ENDLESS, tmp_path / "x.yaml"), "--max-wall", "1s").returncode == 75
    assert eidola_par.load("x.h5").status == "interrupted"


def test_a_signal_stops_the_ranks_after_plain_progress_lines(tmp_path):
    command = command_line("run", save(ENDLESS, tmp_path / "x.yaml"), "-n2")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("done after" in line for line in process.stderr)
        process.send_signal(signal.SIGTERM)
        assert "interrupted" in process.communicate(timeout=60)[1]
    assert process.returncode == 75
