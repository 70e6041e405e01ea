import numpy as np
import pytest

from eidola_par import check
from eidola_par.plan import make_plan
from eidola_par.topology.paths import walk
from tests.helpers import cables, collective, experiment, program, ring, system, write

IDLE = {"kind": "compute", "time": "1us"}
TOPO = """Nodes 16
Tiers 2
Podsize 16
Tier 0
Downlink_speed_Gbps 100
Radix_Down 4
Radix_Up 4
Downlink_Latency_ns 500
Tier 1
Downlink_speed_Gbps 200
Radix_Down 8
Bundle 2
Downlink_Latency_ns 700
Switch_Latency_ns 50
"""


def tree(radix, tiers, **more):
    return {"kind": "fat_tree", "radix": radix, "tiers": tiers, **more}


def from_file(tmp_path, text):
    (tmp_path / "t.topo").write_text(text)
    return {"network": {"topology": {"kind": "file", "path": tmp_path / "t.topo"}}}


@pytest.mark.parametrize(
    ("machine", "switches", "links", "longest"),
    [
        (system(5), 1, 10, 2),
        (system(5, {"kind": "full_mesh"}), 0, 20, 1),
        (system(32, tree(8, 2)), 12, 128, 4),
        (system(128, tree(8, 3)), 80, 768, 6),
        (system(37, tree(8, 3)), 10 + 12 + 16, 2 * (37 + 40 + 48), 6),
        (system(48, tree(8, 2, oversubscription=3)), 10, 128, 4),
        (system(7, ring(7)), 0, 14, 3),
        ({"preset": "dgx-h100", "gpus": 43}, 6 + 8 + 32, 2 * (43 + 43 + 8 * 32), 4),
        ({"preset": "mi300x-8", "gpus": 9}, 8 + 64, 56 + 18 + 2 * 8 * 64, 4),
    ],
)
def test_every_gpu_reaches_every_other(machine, switches, links, longest):
    topology = make_plan(experiment(machine, IDLE)).topology
    assert (len(topology.nodes) - topology.gpus, len(topology.links)) == (switches, links)
    sources, targets = np.divmod(np.arange(topology.gpus**2), topology.gpus)
    at, hops = sources.copy(), 0
    for flows, taken in walk(topology, 0, sources, targets, 0):
        assert (topology.links["source"][taken] == at[flows]).all()
        at[flows], hops = topology.links["target"][taken], hops + 1
    assert (at == targets).all()
    assert hops == longest


def test_routes_grow_with_links_not_with_gpus_times_links():
    topology = make_plan(experiment(system(8192, tree(32, 3)), IDLE)).topology
    assert len(topology.rules) + len(topology.choices) < 3 * len(topology.links)


def test_a_topo_file_sets_rates_and_the_summary_says_what_it_lacks(simulate, tmp_path):
    result = simulate(from_file(tmp_path, TOPO), program((0, write(15, 4096))))
    assert result.end_ps == 2 * (332_800 + 500_000 + 166_400 + 700_000) + 50_000
    assert (len(result.nodes), len(result.links)) == (16 + 4 + 2, 64)
    assert "no framing" in result.run["notes"][0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TOPO[: TOPO.rindex("Downlink")], "Tier 1 lacks downlink_latency_ns"),
        (TOPO.replace("Bundle", "Bundel"), "t.topo:12: unknown key 'bundel'; did you mean bundle?"),
        (TOPO.replace("ns 500", "ns 0"), "t.topo:8: downlink_latency_ns must be above zero"),
        (TOPO.replace("Podsize 16", "Podsize 8"), "t.topo:3: podsize must be 16"),
    ],
)
def test_a_faulty_topo_file_is_refused(refusal, tmp_path, text, message):
    assert message in refusal(from_file(tmp_path, text), IDLE)


def test_an_unreachable_peer_is_refused(refusal):
    islands = system(4, cables((0, "a"), (1, "a"), (2, "b"), (3, "b")))
    assert "workload.0: no path leads from GPU 0 to GPU 2" in refusal(
        islands, collective("all_reduce", "1MiB")
    )


def test_the_partition_cuts_slow_links_and_balances_traffic():
    config = experiment({"preset": "dgx-h100", "gpus": 64}, collective("all_reduce", "1MiB"))
    estimate = check(config, ranks=4, overrides={"system.network.link.latency": "2us"})
    assert estimate["lookahead_us"] == 2
    assert estimate["imbalance"] < 1.15


def test_one_very_short_link_does_not_shrink_the_lookahead():
    graph = cables((0, "a", {"latency": "1ps"}), (1, "a"), (2, "a"))
    estimate = check(experiment(system(3, graph), collective("alltoall", "1MiB")), ranks=5)
    assert estimate["lookahead_us"] == 1
    assert "2 of 5 ranks are idle" in estimate["notes"][0]
