import sqlite3

import numpy as np
import pytest

import eidola_par
from eidola_par.workload.kernel_times import read_ratios
from tests.helpers import SHARED, collective, experiment, needs_shared, program, system

MANY = program((0, {"repeat": {"times": 20_000, "ops": [{"compute": "1us"}]}}))


def computes_us(result):
    spans = result.spans(0).query("activity == 'compute'")
    return ((spans["end_ps"] - spans["start_ps"]) / 1e6).to_numpy()


@pytest.mark.parametrize("family", ["uniform", "normal", "lognormal", "exponential", "pareto"])
def test_jitter_keeps_the_mean_and_has_its_spread(simulate, family):
    jitter = {"distribution": family, "spread": 0.1}
    times = computes_us(simulate(system(2), MANY, variability={"jitter": jitter}))
    assert (times.mean(), times.std()) == (
        pytest.approx(1, rel=0.005),
        pytest.approx(0.1, rel=0.06),
    )


def test_jitter_from_measured_times(simulate, tmp_path):
    listed = simulate(system(2), MANY, variability={"jitter": {"times": ["1ms", "3ms"]}})
    assert set(computes_us(listed)) == {0.5, 1.5}
    rows = [
        ("a,b", 0, 10, 8),
        ("a,b", 20, 50, 8),
        ("a,b", 60, 99, 4),
        ("ncclX", 0, 5, 1),
        ("ncclX", 0, 50, 1),
    ]
    (tmp_path / "k.csv").write_text(
        "Kernel_Name,Start_Timestamp,End_Timestamp,Grid_Size_X\n"
        + "".join('"{}",{},{},{}\n'.format(*row) for row in rows)
    )
    with sqlite3.connect(tmp_path / "k.sqlite") as file:
        file.execute("CREATE TABLE StringIds (id, value)")
        file.execute(
            "CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (demangledName, start, end, gridX, gridY, gridZ)"
        )
        file.executemany("INSERT INTO StringIds VALUES (?, ?)", [(n, n) for n in ("a,b", "ncclX")])
        file.executemany("INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (?, ?, ?, ?, 1, 1)", rows)
    for name in ("k.csv", "k.sqlite"):
        measured = simulate(system(2), MANY, variability={"jitter": {"path": tmp_path / name}})
        assert (computes_us(measured) == computes_us(listed)).all()


@needs_shared
@pytest.mark.parametrize(
    ("name", "launches"),
    [("rocprof/kernel_trace.csv", 9), ("rocprof/908_results.json.gz", 43_915 - 1310),
     ("nsys/mfu_2gpu_before.sqlite", 1993 + 2017 - 66)],
)  # fmt: skip
def test_real_profiler_files(name, launches):
    ratios = read_ratios(SHARED / "samples" / name, None)
    assert 0.7 * launches < len(ratios) <= launches
    assert ratios.mean() == pytest.approx(1)


def test_slowdowns_multiply_and_last_only_their_span(simulate):
    slow = [{"gpus": 0, "factor": 2}, {"factor": 3, "from": "4us", "until": "10us"}]
    spans = simulate(
        system(2), {"kind": "compute", "time": "10us"}, variability={"slow": slow}
    ).spans()
    assert spans.query("activity == 'compute'")["end_ps"].tolist() == [24e6, 14e6]


def test_skew_delays_each_gpu_by_its_own_draw(simulate):
    skew = {"skew": {"mean": "10us"}}
    delays_us = (
        simulate(system(500), {"kind": "compute", "time": "1us"}, variability=skew).gpus["host_ps"]
        / 1e6
    )
    assert np.percentile(delays_us, [1, 50, 99]) == pytest.approx([0, 10, 20], abs=1.2)


def test_variability_with_nothing_to_vary_is_refused(refusal):
    jitter = {"jitter": {"spread": 0.1}}
    assert "no compute" in refusal(system(2), collective("all_gather", 8), variability=jitter)


def training(**more):
    return {
        "kind": "data_parallel",
        "iterations": 20,
        "compute": "100us",
        "gradients": "1MiB",
        **more,
    }


def test_asynchronous_updates_hide_communication_within_their_staleness(simulate):
    reduce_ps = simulate(system(4), collective("all_reduce", "1MiB")).end_ps
    assert simulate(system(4), training()).end_ps == 20 * (100e6 + reduce_ps)
    assert simulate(system(4), training(updates="asynchronous")).end_ps == 20 * 100e6 + reduce_ps
    slow = {"slow": [{"gpus": 3, "factor": 5}]}
    result = simulate(system(4), training(updates="asynchronous", staleness=2), variability=slow)
    starts = result.spans(0).query("activity == 'compute'")["start_ps"].to_numpy()
    updated = result.spans(0).query("activity == 'collective'")["end_ps"].to_numpy()
    assert (starts[3:] == updated[:-3]).all()


def test_repeats_over_seeds_give_percentiles(tmp_path):
    config = experiment(system(4), training(iterations=1), variability={"jitter": {"spread": 0.2}})
    table = eidola_par.sweep(config, {"system.gpus": [2, 32]}, tmp_path, seeds=12)
    few, many = eidola_par.percentiles(table).to_dict("records")
    assert few["p50_us"] < few["p90_us"] < few["p99_us"] < few["max_us"]
    assert (many["seeds"], many["p50_us"] > few["p50_us"]) == (12, True)
