"""The fabric against closed forms."""

import pytest

from eidola_par import summary
from tests.helpers import (
    LATENCY_PS,
    PACKET_PS,
    cables,
    collective,
    program,
    ring,
    system,
    write,
)

TREE = {"kind": "fat_tree", "radix": 4, "tiers": 3}


@pytest.mark.parametrize(("peer", "links"), [(1, 2), (3, 4), (15, 6)])
def test_a_lone_flow(simulate, peer, links):
    result = simulate(system(16, TREE), program((0, write(peer, 100 * 4096))))
    assert result.end_ps == (99 + links) * PACKET_PS + links * LATENCY_PS
    assert summary(result)["packet_hops"] == 100 * links


def test_cut_through_waits_only_for_headers(simulate):
    machine = system(16, TREE, forwarding="cut_through", latency="100ns")
    result = simulate(machine, program((0, write(15, 4096))))
    assert result.end_ps == PACKET_PS + 6 * LATENCY_PS + 5 * (1280 + 100_000)


def test_a_rate_that_is_no_whole_picosecond_does_not_drift(simulate):
    machine = system(2, {"kind": "full_mesh"}, {"bandwidth": "300GB/s", "payload": 256})
    result = simulate(machine, program((0, write(1, 256 * 3_000_000))), fidelity="packet")
    assert result.end_ps == 320 * 3_000_000 * 10 // 3 + LATENCY_PS


def test_an_incast_is_fair_and_obeys_littles_law(simulate):
    result = simulate(system(9), program(("1-8", write(0, 2000 * 4096))))
    assert result.end_ps == (8 * 2000 + 1) * PACKET_PS + 2 * LATENCY_PS
    assert result.transfers["arrived_ps"].min() > 0.999 * result.end_ps
    # Each input keeps 39 packets out; those not queued are on a wire, as data or as credit.
    queued = 8 * 39 - (2 * LATENCY_PS + 2 * PACKET_PS) / PACKET_PS
    depth_bytes = result.links["queued_byte_ns"].max() / (result.end_ps / 1000)
    assert depth_bytes == pytest.approx(queued * 4160, rel=0.02)


@pytest.mark.parametrize("fidelity", ["packet", "train"])
def test_a_small_buffer_limits_a_flow_to_a_window_a_round_trip(simulate, fidelity):
    flow = program((0, write(1, 4000 * 4096)))
    result = simulate(system(2, buffer=5 * 4160), flow, fidelity=fidelity)
    assert result.end_ps == pytest.approx(4000 / 5 * 2 * (LATENCY_PS + PACKET_PS), rel=0.002)
    link = result.links.iloc[0]
    assert link["stall_ps"] + link["busy_ps"] == pytest.approx(result.end_ps, rel=0.01)


def test_transfers_of_one_gpu_take_turns(simulate):
    transfers = simulate(
        system(3), program((0, write(1, 40 * 4096), write(2, 10 * 4096)))
    ).transfers
    assert transfers["arrived_ps"].tolist() == [n * PACKET_PS + 2 * LATENCY_PS for n in (51, 21)]


def test_oversubscription_bounds_the_bisection(simulate):
    tree = {"kind": "fat_tree", "radix": 4, "tiers": 2, "oversubscription": 3}
    result = simulate(system(6, tree), program(("0-2", write("self+3", 1000 * 4096))))
    assert result.end_ps == pytest.approx(3000 * PACKET_PS, rel=0.02)


def test_the_seed_moves_ecmp_paths(simulate):
    flows = program(("0-15", write("self+8", 4096)))
    first, second = (simulate(system(16, TREE), flows, seed=seed).links for seed in (1, 2))
    assert (first["packets"] != second["packets"]).any()


def test_virtual_channels_free_a_flow_that_was_blocked_behind_another(simulate):
    slow = {"bandwidth": "10Gb/s"}
    graph = cables((0, "a"), (1, "a"), ("a", "b"), ("b", 2, slow), ("b", 3))
    flows = program((0, write(2, "4MiB")), (1, write(3, "2MiB")))
    shared, apart = (
        simulate(system(4, graph, virtual_channels=n, buffer=n * 163_840), flows).transfers
        for n in (1, 8)
    )
    assert apart["arrived_ps"][1] < shared["arrived_ps"][1] / 5


@pytest.mark.parametrize("fidelity", ["packet", "train"])
def test_a_ring_of_forwarding_gpus_with_the_smallest_buffers_finishes(simulate, fidelity):
    result = simulate(
        system(9, ring(9), buffer=4160), collective("alltoall", "2MiB"), fidelity=fidelity
    )
    assert result.status == "complete"
    assert result.gpus["received_bytes"].sum() == 8 * 2**21
