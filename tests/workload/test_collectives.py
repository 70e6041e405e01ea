import pytest

from eidola_par import summary
from tests.helpers import LATENCY_PS, PACKET_PS, collective, system

VOLUMES = {
    "all_reduce": lambda n: 2 * (n - 1),
    "all_gather": lambda n: n - 1,
    "reduce_scatter": lambda n: n - 1,
    "alltoall": lambda n: n - 1,
    "broadcast": lambda n: n - 1,
    "reduce": lambda n: n - 1,
    "sendrecv": lambda n: n,
}


@pytest.mark.parametrize("algorithm", ["ring", "direct"])
@pytest.mark.parametrize("op", VOLUMES)
def test_each_collective_moves_exactly_its_volume(simulate, op, algorithm):
    sizes, group = [3, 1_200_001], [9, 0, 3, 12, 13, 4, 8]
    steps = [collective(op, size, algorithm=algorithm, gpus=group, repeat=2) for size in sizes]
    result = simulate({"preset": "dgx-a100", "gpus": 16}, *steps)
    figures = summary(result)
    assert figures["status"] == "complete"
    assert figures["payload_bytes_delivered"] == 2 * sum(sizes) * VOLUMES[op](len(group))
    assert [(row["count"], row["group_size"]) for row in figures["collectives"]] == [(2, 7)] * 2
    assert result.gpus.drop(group)[["written_bytes", "received_bytes"]].eq(0).all(axis=None)


@pytest.mark.parametrize("fidelity", ["packet", "train"])
def test_a_ring_takes_its_closed_form(simulate, fidelity):
    step = collective("all_reduce", 8 * 100 * 4096, algorithm="ring")
    result = simulate(system(8), step, fidelity=fidelity)
    assert result.end_ps == 14 * (101 * PACKET_PS + 2 * LATENCY_PS)


def test_direct_on_a_mesh_uses_every_link_at_once(simulate):
    result = simulate(system(4, {"kind": "full_mesh"}), collective("all_reduce", 4 * 50 * 4096))
    assert result.end_ps == 2 * (50 * PACKET_PS + LATENCY_PS)


@pytest.mark.parametrize("kind", ["switch", "full_mesh"])
def test_a_late_gpu_delays_a_collective_without_lengthening_it(simulate, kind):
    machine, step = system(4, {"kind": kind}), collective("all_reduce", "4MiB")
    on_time = simulate(machine, step)
    late = simulate(machine, {"kind": "compute", "time": "1ms", "gpus": [2]}, step)
    assert late.collectives["time_ps"][0] == pytest.approx(on_time.end_ps, rel=0.05)


@pytest.mark.parametrize("preset", ["dgx-h100", "mi300x-8"])
def test_rings_between_servers_use_every_adapter(simulate, preset):
    links = simulate({"preset": preset, "gpus": 24}, collective("all_gather", "24MiB")).links
    adapters = links[links["to"].str.startswith("leaf") & links["from"].str.startswith("gpu")]
    assert adapters["payload_bytes"].tolist() == [23 * 2**20 // 8] * 24


def test_a_broadcast_starts_at_its_root(simulate):
    result = simulate(system(4), collective("broadcast", 5000, root=2))
    assert result.gpus["received_bytes"].tolist() == [5000, 5000, 0, 5000]


def test_steps_wait_their_turn_unless_on_other_streams(simulate):
    compute = {"kind": "compute", "time": "50us"}
    alone = simulate(system(4), collective("all_gather", "1MiB")).end_ps
    assert simulate(system(4), compute, collective("all_gather", "1MiB")).end_ps == alone + 50e6
    assert simulate(system(4), compute, collective("all_gather", "1MiB", stream="b")).end_ps == 50e6
