import pytest

import eidola_par
from eidola_par import summary
from eidola_par.results import store
from eidola_par.results.layout import PARTS
from tests import traces
from tests.cases import cases
from tests.helpers import (
    LATENCY_PS,
    PACKET_PS,
    SHARED,
    collective,
    needs_shared,
    program,
    system,
    write,
)  # fmt: skip


def test_the_parts_sum_to_the_run_time_in_every_case(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MEMORY_BYTES", 1000)
    for name, config in cases(tmp_path).items():
        result = eidola_par.run(config, tmp_path / f"{name}.h5")
        path = result.critical_path
        if result.status != "complete":
            assert (len(path), summary(result)["critical_path"]) == (0, None)
            continue
        parts = path[[f"{part}_ps" for part in PARTS]]
        assert (parts >= 0).all(axis=None), name
        assert parts.sum(axis=1).tolist() == (path["end_ps"] - path["start_ps"]).tolist(), name
        assert parts.sum(axis=None) == result.end_ps, name


def race(simulate, first="30us", other="10us", second="20us", links=()):
    """GPU 2 needs both of its peers' data, and GPU 0's comes later."""
    lanes = program(
        (0, {"compute": first}, write(2, 100 * 4096, "in")),
        (1, {"compute": other}, write(2, 4096, "in")),
        (2, {"compute": "5us"}, {"wait": {"flag": "in", "count": 2}}, {"compute": second}),
    )
    machine = system(3, gpu={"sync": {"wake_latency": "700ns"}}) | {"links": list(links)}
    return simulate(machine, lanes)


def test_each_part_has_its_closed_form_and_its_owner(simulate):
    path = summary(race(simulate))["critical_path"]
    assert [path[f"{part}_us"] for part in PARTS] == [
        0,
        50,
        101 * PACKET_PS / 1e6,
        2 * LATENCY_PS / 1e6,
        0,
        0.7,
    ]
    assert [(row["gpu"], row["compute_us"]) for row in path["gpus"]] == [(0, 30), (2, 20)]
    assert [(row["from"], row["to"]) for row in path["links"]] == [("gpu0", "switch0")]


def test_only_what_is_named_shortens_the_run(simulate):
    end_ps = race(simulate).end_ps
    assert (
        race(simulate, first="29us").end_ps
        == race(simulate, second="19us").end_ps
        == end_ps - 10**6
    )
    assert race(simulate, links=[{"from": "gpu0", "latency": "900ns"}]).end_ps == end_ps - 10**5
    assert race(simulate, other="1us").end_ps == end_ps
    assert (
        race(simulate, links=[{"from": "gpu1", "latency": "900ns", "bandwidth": "1TB/s"}]).end_ps
        == end_ps
    )


def test_a_wait_before_a_timed_row_is_not_on_the_path(simulate, tmp_path):
    (tmp_path / "p.csv").write_text(
        "gpu,time_ns,op,peer,bytes,flag\n0,0,write,1,8,a\n1,0,wait,,,a\n1,9000,write,2,8,\n"
    )
    path = summary(simulate(system(3), {"kind": "profile", "path": tmp_path / "p.csv"}))[
        "critical_path"
    ]
    assert [(row["gpu"], row["host_us"]) for row in path["gpus"]] == [(1, 9)]


def test_an_incast_is_queueing_at_its_last_link(simulate):
    figures = summary(simulate(system(9), program(("1-8", write(0, "1MiB")))))
    assert figures["critical_path"]["queueing_us"] == pytest.approx(
        7 * 256 * PACKET_PS / 1e6, rel=0.01
    )
    assert "congestion" in figures["findings"][0]
    assert "switch0 -> gpu0" in figures["findings"][0]


@pytest.mark.parametrize("fidelity", ["packet", "train"])
def test_a_slow_link_in_a_ring_is_named_first(simulate, fidelity):
    machine = {"preset": "dgx-h100", "links": [{"from": 3, "bandwidth": "112.5GB/s"}]}
    first, second = summary(
        simulate(machine, collective("all_reduce", "16MiB"), fidelity=fidelity)
    )["findings"]
    assert "gpu3" in first
    assert "25% of the rate" in second


def test_one_slow_gpu_among_256_is_named_first(simulate):
    steps = {"kind": "compute", "time": "1ms"}, collective("all_reduce", "32KiB")
    slow = {"slow": [{"gpus": 77, "factor": 1.3}]}
    figures = summary(simulate({"preset": "dgx-h100", "gpus": 256}, *steps, variability=slow))
    assert figures["findings"][0].startswith("GPU 77 holds the others back: it computes 1.30x")


def test_a_late_host_is_on_the_path(simulate, tmp_path):
    path = summary(
        simulate(system(3), {"kind": "trace", "path": traces.write_trace(tmp_path / "t", 3)})
    )
    assert "host stalls" in path["findings"][0]


@needs_shared
def test_megatron_is_bound_by_its_hosts(simulate):
    trace = {"kind": "trace", "path": SHARED / "samples/kineto/megatron_tp8_a100"}
    first, second = summary(simulate({"preset": "dgx-a100"}, trace))["findings"]
    assert ("host stalls" in first, second) == (True, "A faster network would gain under 1%.")


def test_without_the_path_the_totals_speak(simulate):
    figures = summary(
        simulate(system(3), program((1, write(0, 9000))), output={"critical_path": False})
    )
    assert (figures["critical_path"], "gpu1 -> switch0" in figures["findings"][0]) == (None, True)
