"""Every shipped algorithm delivers the right bytes, and runs."""

import pytest

import eidola_par
from eidola_par.workload.collectives.selection import OPS_OF
from eidola_par.workload.collectives.step import ALGORITHMS
from tests.helpers import collective, experiment, system

OPS = ("all_reduce", "all_gather", "reduce_scatter", "alltoall", "broadcast", "reduce", "sendrecv")
GROUPS = {
    "two": ("dgx-h100", 8, [5, 2]),
    "seven": ("dgx-h100", 8, [6, 0, 1, 2, 3, 4, 5]),
    "mesh of 5": ("mi300x-8", 8, "0-4"),
    "mesh of 4": ("alps-gh200", 4, "0-3"),
    "3 x 3": ("dgx-h100", 24, "0-2,8-10,16-18"),
    "5 x 4 meshes": ("alps-gh200", 20, "0-19"),
    "uneven": ("dgx-a100", 32, [9, 0, 3, 12, 13, 4, 8, 30]),
    "6 x 1": ("dgx-h100", 48, "0-47:8"),
}


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_right_data_reaches_every_gpu(tmp_path, algorithm, group):
    preset, gpus, members = GROUPS[group]
    steps = []
    for op in OPS_OF.get(algorithm, OPS):
        own = [
            collective(op, size, algorithm=algorithm, gpus=members) for size in (1, 1001, 2_500_003)
        ]
        try:
            assert eidola_par.prove(experiment({"preset": preset, "gpus": gpus}, *own)) == []
            steps += own
        except eidola_par.InputError as refusal:
            assert algorithm not in ("ring", "tree", "direct")
            assert f"algorithm: {algorithm} " in str(refusal)
    if steps:
        config = experiment({"preset": preset, "gpus": gpus}, *steps, fidelity="train")
        figures = eidola_par.run(config, tmp_path / "x.h5").summary()
        assert figures["status"] == "complete"
        assert figures["payload_bytes_sent"] == figures["payload_bytes_delivered"]


@pytest.mark.parametrize("shape", [[5], [3, 4], [2, 3, 3], [2] * 6])
def test_a_torus_all_reduce_delivers_the_right_data(shape):
    steps = (collective("all_reduce", size, algorithm="torus") for size in (1, 1001, 250_003))
    assert (
        eidola_par.prove(experiment(system(None, {"kind": "torus", "shape": shape}), *steps)) == []
    )


def test_a_torus_all_reduce_uses_every_link(simulate):
    machine = system(16, {"kind": "torus", "shape": [4, 4]})
    result = simulate(machine, collective("all_reduce", "256MiB"))
    assert result.links["utilisation"].min() > 0.98
    assert result.time_us == pytest.approx(2 * 15 / 16 * 2**28 / 4 / 4096 * 0.0832, rel=0.01)


GATHER = """
def mine(c):
    with c.loop(1, c.count) as shift:
        c.send((c.position + shift) % c.count, *c.part(0, c.size, c.position, c.count))
    c.receive(c.count - 1)
"""
HASTY = """
def mine(c):
    with c.loop(0, c.count - 1) as step:
        c.send((c.position + 1) % c.count, *c.part(0, c.size, (c.position - step) % c.count, c.count))
    c.receive(c.count - 1)
"""


def users(tmp_path, code):
    (tmp_path / "mine.py").write_text(code)
    return experiment(
        system(5), collective("all_gather", 5003, algorithm="mine", path=tmp_path / "mine.py")
    )


def test_a_users_algorithm_runs_like_ours(tmp_path, simulate):
    config = users(tmp_path, GATHER)
    assert eidola_par.prove(config) == []
    result = eidola_par.run(config, tmp_path / "x.h5")
    assert result.summary()["collectives"][0]["algorithm"] == "mine"
    assert (
        result.end_ps
        == simulate(system(5), collective("all_gather", 5003, algorithm="direct")).end_ps
    )


def test_the_proof_finds_a_missing_wait_and_a_deadlock(tmp_path):
    assert "position 0 has at bytes" in eidola_par.prove(users(tmp_path, HASTY))[0]
    assert (
        "deadlocks"
        in eidola_par.prove(users(tmp_path, GATHER.replace("c.count - 1", "c.count")))[0]
    )


def test_a_fault_in_a_users_algorithm_names_its_line(tmp_path):
    with pytest.raises(
        eidola_par.InputError, match=r"mine\.py:4: ValueError: a peer is not a position"
    ):
        eidola_par.check(users(tmp_path, GATHER.replace(" % c.count,", ",")))


def test_a_slowed_kernel_ends_before_a_longer_collective(simulate):
    machine = {"preset": "dgx-h100", "library": {"compute_units": 66, "launch": "0us"}}
    kernel = {"kind": "compute", "time": "100us", "stream": "other"}
    steps = simulate(machine, collective("all_reduce", "256MiB"), kernel).summary()["steps"]
    assert steps[1]["end_us"] == pytest.approx(200, rel=0.001)


def test_an_uneven_alltoall_follows_its_matrix(tmp_path, simulate):
    (tmp_path / "m.csv").write_text("1,2,1\n0,0,1\n2,0,0\n")
    step = collective("alltoall", 4000, matrix={"path": tmp_path / "m.csv"})
    assert eidola_par.prove(experiment(system(3), step)) == []
    assert simulate(system(3), step).traffic.to_numpy().tolist() == [
        [0, 2000, 1000],
        [0, 0, 1000],
        [2000, 0, 0],
    ]


@pytest.mark.parametrize("fidelity", ["packet", "train"])
def test_nvls_sends_each_byte_up_once(simulate, fidelity):
    result = simulate(
        {"preset": "dgx-h100"},
        collective("all_reduce", "8MiB", algorithm="nvls"),
        fidelity=fidelity,
    )
    assert result.links["payload_bytes"].tolist() == [8 << 20] * 16


@pytest.mark.parametrize(
    ("op", "algorithm"), [("all_gather", "ring"), ("all_reduce", "tree"), ("alltoall", "pxn")]
)
def test_traffic_between_servers_stays_on_its_rail(simulate, op, algorithm):
    links = simulate(
        {"preset": "dgx-h100", "gpus": 32}, collective(op, "32MiB", algorithm=algorithm)
    ).links
    assert links[links["to"].str.startswith("spine")]["packets"].sum() == 0
    assert (
        links[links["to"].str.startswith("leaf")].groupby("to", observed=True)["packets"].sum() > 0
    ).sum() == 8


@pytest.mark.parametrize(
    ("machine", "gpus", "op", "size", "choice"),
    [
        ("dgx-h100", 8, "all_reduce", "1K", ("ring", "ll")),
        ("dgx-h100", 8, "all_reduce", "1G", ("nvls", "nvls")),
        ("dgx-h100", 4, "all_reduce", "1G", ("ring", "simple")),
        ("dgx-a100", 8, "all_gather", "8M", ("ring", "ll128")),
        ("dgx-a100", 64, "all_reduce", "1K", ("tree", "ll")),
        ("mi300x-8", 8, "all_reduce", "1K", ("direct", "ll")),
        ("dgx-a100", 16, "alltoall", "1M", ("pxn", "p2p")),
    ],
)
def test_auto_chooses_as_the_library_would(machine, gpus, op, size, choice):
    (row,) = eidola_par.collective(op, machine, gpus, begin=size, end=size)
    assert (row["algorithm"], row["protocol"]) == choice


def test_a_collective_slows_the_kernel_that_it_overlaps(simulate):
    kernel = {"kind": "compute", "time": "20ms", "stream": "kernels"}
    machine = {"preset": "dgx-a100", "library": {"compute_units": 54}}
    figures = simulate(machine, kernel, collective("all_reduce", "1GiB")).summary()
    assert figures["time_us"] == pytest.approx(
        20_000 + figures["collectives"][0]["time_us"] / 2, rel=0.001
    )


def test_a_collective_takes_its_share_of_the_gpu_from_a_kernel(simulate):
    machine = {"preset": "dgx-h100", "library": {"compute_units": 66, "launch": "0us"}}
    kernel = {"kind": "compute", "time": "2ms", "stream": "other"}
    result = simulate(machine, collective("all_reduce", "256MiB"), kernel)
    lost_ps = result.collectives["time_ps"][0] * 66 / 132
    assert result.end_ps == pytest.approx(2e9 + lost_ps, rel=0.005)


def test_an_uneven_alltoall_sends_what_its_matrix_says(simulate, tmp_path):
    (tmp_path / "m.csv").write_text("0,3,1\n1,0,1\n0,2,0\n")
    step = collective("alltoall", 4000, matrix={"path": tmp_path / "m.csv"})
    traffic = simulate({"preset": "dgx-h100", "gpus": 3}, step).traffic
    assert traffic.to_numpy().tolist() == [[0, 3000, 1000], [1000, 0, 1000], [0, 2000, 0]]
    assert eidola_par.prove(experiment({"preset": "dgx-h100", "gpus": 3}, step)) == []
