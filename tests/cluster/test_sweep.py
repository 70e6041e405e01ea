import os

import pandas
import pytest

import eidola_par
from eidola_par.cluster import sweep
from tests.helpers import collective, eidola, experiment, save, system

SMALL = experiment(system(4), collective("all_reduce", "64KiB"))


def test_a_sweep_survives_failed_points_and_skips_finished_ones(tmp_path):
    config, folder = save(SMALL, tmp_path / "x.yaml"), tmp_path / "out"
    arguments = (
        "sweep",
        config,
        "system.gpus=1,2,4",
        "workload.0.size=8KiB,1MiB,3us",
        "-o",
        folder,
    )
    done = eidola(*arguments)
    table = pandas.read_csv(folder / "sweep.csv")
    assert (done.returncode, (table["status"] == "complete").sum()) == (1, 4)
    assert "needs at least two GPUs" in table["error"][0]
    assert "not a unit of size" in done.stdout
    assert (
        table["time_us"][7]
        == eidola_par.run(SMALL, tmp_path / "a.h5", overrides={"workload.0.size": "1MiB"}).time_us
    )
    assert (folder / "sweep.png").stat().st_size > 5000
    made = {path: path.stat().st_mtime_ns for path in folder.glob("points/*.h5")}
    eidola(*arguments)
    assert {path: path.stat().st_mtime_ns for path in folder.glob("points/*.h5")} == made


def test_a_change_of_input_is_run_again(tmp_path):
    before = eidola_par.sweep(SMALL, {"system.gpus": [2]}, tmp_path)
    after = eidola_par.sweep(
        SMALL, {"system.gpus": [2]}, tmp_path, overrides={"workload.0.size": "1MiB"}
    )
    assert after["time_us"][0] > before["time_us"][0]


def test_parts_fill_one_table(tmp_path):
    first, both = (
        eidola_par.sweep(SMALL, {}, tmp_path, seeds=3, part=(part, 2)) for part in (1, 2)
    )
    assert first["status"].tolist() == ["complete", "not run", "complete"]
    assert both["status"].tolist() == ["complete"] * 3


def test_a_point_that_kills_its_worker_fails_alone(tmp_path, monkeypatch):
    job = sweep.Job
    monkeypatch.setattr(sweep, "Job", lambda r: os._exit(9) if r.config["seed"] == 2 else job(r))
    table = eidola_par.sweep(SMALL, {}, tmp_path, seeds=4)
    assert table["status"].tolist() == ["complete", "failed", "complete", "complete"]


def test_a_wrong_key_is_refused_before_anything_runs(tmp_path):
    with pytest.raises(eidola_par.InputError, match="did you mean gpus"):
        eidola_par.sweep(SMALL, {"system.gpu_s": [2, 4]}, tmp_path / "out")
    assert not (tmp_path / "out").exists()
