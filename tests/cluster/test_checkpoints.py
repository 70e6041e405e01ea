import json
import os
import random
import resource
import signal
import subprocess
import sys
import time

import pytest

import eidola_par
from eidola_par import InputError, diff
from eidola_par.cluster.launcher import mpiexec
from eidola_par.engine import windows
from tests.cases import cases
from tests.helpers import collective, command_line, eidola, experiment, save, system

LONG = experiment(
    system(16, {"kind": "fat_tree", "radix": 4}),
    collective("alltoall", "700MiB"),
    fidelity="packet",
)

# Stops each case after a few more events, however fast the machine.
STEP_ALL = """
import sys, pathlib, eidola_par, eidola_par.engine.windows as windows
run, windows._EVENTS_BETWEEN_PAUSES = windows.Windows.run, int(sys.argv[2])
def run_briefly(self, attend):
    calls = iter([False])
    run(self, lambda: attend() * 0 or next(calls, True))
windows.Windows.run = run_briefly
for config in sorted(pathlib.Path(sys.argv[1]).glob("*.yaml")):
    eidola_par.run(config, config.with_suffix(".h5"), max_wall="1ps")
"""


def step_all(folder, ranks, events):
    launcher, environment = mpiexec(ranks)
    command = [*launcher, sys.executable, "-c", STEP_ALL, folder, str(events)]
    subprocess.run(command, env=environment, check=True, timeout=240)


def test_every_case_resumes_on_other_ranks_with_the_same_result(tmp_path):
    configs = cases(tmp_path)
    for name, config in configs.items():
        save(config, tmp_path / f"{name}.yaml")
    step_all(tmp_path, 3, 300)
    stopped = [
        name for name in configs if eidola_par.load(tmp_path / f"{name}.h5").status == "interrupted"
    ]
    assert len(stopped) >= 6
    step_all(tmp_path, 2, 500)
    for name, config in configs.items():
        unbroken = eidola_par.run(config, tmp_path / "unbroken.h5")
        assert diff(unbroken, eidola_par.resume(tmp_path / f"{name}.h5")) == [], name
        (tmp_path / "unbroken.h5").unlink()
    assert not list(tmp_path.glob("*.checkpoint"))


@pytest.mark.parametrize(
    "name", ["trains", "work-groups", "monitors", "windows", "circuits and jobs", "hosts"]
)
def test_a_checkpoint_may_fall_anywhere(tmp_path, monkeypatch, name):
    config = cases(tmp_path)[name]
    unbroken = eidola_par.run(config, tmp_path / "unbroken.h5")
    monkeypatch.setattr(windows, "_EVENTS_BETWEEN_PAUSES", unbroken.run["events"] // 8)
    run = windows.Windows.run

    def run_briefly(self, attend):
        calls = iter([False])
        run(self, lambda: attend() * 0 or next(calls, True))

    monkeypatch.setattr(windows.Windows, "run", run_briefly)
    stops = 0
    while (
        result := eidola_par.run(config, tmp_path / "x.h5", max_wall="1ps")
    ).status == "interrupted":
        stops += 1
    assert (diff(unbroken, result), stops > 4) == ([], True)


@pytest.fixture
def stopped(tmp_path):
    config = cases(tmp_path)["packets"]
    assert eidola_par.run(config, tmp_path / "x.h5", max_wall="1ps").status == "interrupted"
    return config


def test_other_input_is_refused_by_name_and_the_checkpoint_kept(stopped, tmp_path):
    with pytest.raises(InputError, match=r"x.h5.checkpoint: .* other input: `seed` differs"):
        eidola_par.run(stopped | {"seed": 4}, tmp_path / "x.h5")
    matrix = (tmp_path / "flows.cm").read_text()
    (tmp_path / "flows.cm").write_text(matrix.replace("5000", "6000"))
    with pytest.raises(InputError, match=r"other input: flows\.cm"):
        eidola_par.resume(tmp_path / "x.h5")
    assert (tmp_path / "x.h5.checkpoint").is_dir()
    assert eidola_par.run(stopped, tmp_path / "x.h5", restart=True).status == "complete"


def test_another_version_and_damage_are_refused(stopped, tmp_path):
    folder = tmp_path / "x.h5.checkpoint"
    (folder / "state-1-0").write_bytes((folder / "state-1-0").read_bytes()[:-8])
    with pytest.raises(InputError, match="damaged: state-1-0"):
        eidola_par.resume(tmp_path / "x.h5")
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"version": "0.0.1"}))
    with pytest.raises(InputError, match=r"from Eidola 0\.0\.1"):
        eidola_par.resume(tmp_path / "x.h5")


def test_a_full_disk_gives_one_line_and_keeps_the_last_checkpoint(stopped, tmp_path):
    def shrink_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    for more in (["--max-wall", "1ps"], []):
        done = eidola("resume", tmp_path / "x.h5", *more, preexec_fn=shrink_the_disk)
        assert (done.returncode, done.stderr.count("\n")) == (1, 2)
        assert "cannot write the result or its checkpoint: File too large" in done.stderr
    assert (
        diff(eidola_par.resume(tmp_path / "x.h5"), eidola_par.run(stopped, tmp_path / "y.h5")) == []
    )


def test_a_stopped_run_keeps_an_earlier_result_until_it_is_done(tmp_path):
    earlier, later = (cases(tmp_path)[name] for name in ("idle ranks", "packets"))
    eidola_par.run(earlier, tmp_path / "x.h5").close()
    aside = eidola_par.run(later, tmp_path / "x.h5", max_wall="1ps").path
    assert (aside.name, eidola_par.summary(tmp_path / "x.h5")["gpus"]) == ("x.unfinished.h5", 2)
    assert (eidola_par.resume(aside).gpu_count, aside.exists()) == (16, False)


@pytest.mark.cluster
def test_twenty_kills_at_random_moments(tmp_path):
    config, output = save(LONG, tmp_path / "x.yaml"), tmp_path / "x.h5"
    unbroken, chance, resumed = (
        eidola_par.run(config, tmp_path / "unbroken.h5"),
        random.Random(5),
        0,
    )
    for attempt in range(20):
        command = command_line("run", config, "-o", output, "-n", str(1 + attempt % 2))
        with subprocess.Popen(
            [*command, "--checkpoint-every", "1ms"], start_new_session=True
        ) as process:
            while not (tmp_path / "x.h5.checkpoint" / "manifest.json").exists():
                time.sleep(0.005)
            time.sleep(chance.uniform(0, unbroken.run["wall"]["simulate_s"]))
            os.killpg(process.pid, signal.SIGKILL)
        done = eidola("resume", output, "-n", 2 - attempt % 2)
        assert (done.returncode, diff(unbroken, output)) == (0, []), done.stderr
        resumed += "Resuming" in done.stderr
        output.unlink()
    assert resumed >= 10


GATHER_ALL = """
import sys, pathlib, eidola_par, eidola_par.audit as audit, eidola_par.engine.windows as windows
audit._EVERY_S, audit._LEAST_LOSS_S, windows._EVENTS_BETWEEN_PAUSES = 0, -1000, 300
windows._MOST_BETWEEN_PAUSES_NS = 0
for config in sorted(pathlib.Path(sys.argv[1]).glob("*.yaml")):
    eidola_par.run(config, config.with_suffix(".h5"), progress=True)
"""


@pytest.mark.skipif(os.cpu_count() < 2, reason="ranks that share a core are not audited")
def test_a_run_that_loses_by_its_ranks_goes_on_with_one(tmp_path):
    configs = cases(tmp_path)
    for name, config in configs.items():
        save(config, tmp_path / f"{name}.yaml")
    launcher, environment = mpiexec(2)
    command = [*launcher, sys.executable, "-c", GATHER_ALL, tmp_path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)
    assert done.stderr.count("going on with one") > len(configs) / 2, done.stderr
    for name, config in configs.items():
        assert diff(eidola_par.run(config, tmp_path / "one.h5"), tmp_path / f"{name}.h5") == [], (
            name
        )
