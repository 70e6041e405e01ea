"""The nccl-tests table, its logs, and the fit."""

import csv
import json

import numpy as np
import pytest

import eidola_par
from analysis.validation import on_pcie, read_cases
from eidola_par.calibration.logs import read_log
from eidola_par.calibration.timing import time_collective
from tests.helpers import SHARED, collective, eidola, needs_shared, system

MEASURED = SHARED / "measured"


def log_of(rows, gpus, prefix=""):
    lines = ["# nThread 1 nGpus 1 minBytes 8 maxBytes 8 step: 2(factor)"]
    lines += [f"#  Rank {r:2} Group  0 Pid 1 on host{r // 8} device {r % 8}" for r in range(gpus)]
    lines += [
        f" {r['bytes']} {r['bytes'] // 4} float sum -1 {r['time_us']:.2f} "
        f"{r['algbw_gbs']:.2f} {r['busbw_gbs']:.2f} 0 1.0 1.00 1.00 0"
        for r in rows
    ]
    return "".join(f"{prefix}{line}\n" for line in lines)


def test_a_fit_finds_the_machine_that_wrote_the_log(tmp_path):
    truth = {"system.library.launch": "40us", "system.library.simple.efficiency": 0.6}
    rows = eidola_par.collective("all_reduce", "dgx-a100", 8, factor=4, overrides=truth)
    (tmp_path / "x.log").write_text(log_of(rows, 8, prefix=" 0: "))
    fit = eidola_par.calibrate([tmp_path / "x.log"], "dgx-a100", tmp_path / "mine.yaml")
    assert fit["cases"][0]["before"]["all"] > 0.2 > 0.02 > fit["cases"][0]["after"]["all"]
    assert {"network.transport.step", "library.p2p.step"} <= set(fit["undetermined"])
    again = eidola_par.collective("all_reduce", tmp_path / "mine.yaml", 8, factor=4)
    assert [r["time_us"] for r in again] == pytest.approx([r["time_us"] for r in rows], rel=0.05)


def test_a_file_with_no_table_is_refused(tmp_path):
    (tmp_path / "x.log").write_text("NCCL WARN failure\n")
    with pytest.raises(eidola_par.InputError, match="no nccl-tests table"):
        eidola_par.calibrate([tmp_path / "x.log"], "dgx-a100", tmp_path / "mine.yaml")
    assert not (tmp_path / "mine.yaml").exists()


@needs_shared
def test_published_logs_read_as_their_tables():
    rows = list(csv.DictReader((MEASURED / "collectives.csv").read_text().splitlines()))
    logs = sorted((MEASURED / "logs").glob("*.log"))
    assert logs
    for log in logs:
        own = [row for row in rows if row["case"] == log.stem]
        (found,) = read_log(log, None, None)
        assert (found.op, found.gpus) == (own[0]["collective"], int(own[0]["gpus"]))
        assert found.times_us == {int(row["bytes"]): float(row["time_us"]) for row in own}


@needs_shared
@pytest.mark.parametrize(
    ("pcie", "limits"), [(False, (0.05, 0.10, 0.12, 0.25)), (True, (0.08, 0.08, 0.12, 0.12))]
)
def test_the_presets_match_the_measurements(pcie, limits):
    errors = [
        case.errors({size: time_collective(case.benchmark, size).time_us for size in case.scored})
        for name, cases in read_cases(MEASURED / "collectives.csv").items()
        for case in cases
        if on_pcie(name) == pcie
    ]
    for key, mean, worst in (("large", *limits[:2]), ("all", *limits[2:])):
        assert np.mean([own[key] for own in errors]) <= mean
        assert max(own[key] for own in errors) <= worst


def test_the_command_prints_the_table():
    options = ["--system", "dgx-h100", "--gpus", 4, "-b", "1M", "-e", "4M", "--json"]
    rows = json.loads(eidola("collective", "AllGather", *options).stdout)
    assert [row["bytes"] for row in rows] == [1 << 20, 2 << 20, 4 << 20]
    assert rows[0]["busbw_gbs"] == pytest.approx(2**20 / rows[0]["time_us"] / 1000 * 3 / 4)


@pytest.mark.parametrize(
    ("machine", "op", "text"),
    [
        (system(4), "all_reduce", "is not calibrated"),
        ({"preset": "dgx-a100"}, "all_reduce", "is calibrated."),
        ({"preset": "dgx-a100", "gpus": 24}, "all_reduce", "24 GPUs, where at most 16 were"),
        ({"preset": "dgx-a100"}, "broadcast", "broadcast had no measurements"),
        ({"preset": "dgx-a100", "gpu": {"clock": "1GHz"}}, "all_reduce", "hardware was changed"),
    ],
)
def test_a_summary_says_how_far_the_system_is_calibrated(simulate, machine, op, text):
    assert text in simulate(machine, collective(op, "1KiB")).summary()["calibration"]["text"]
