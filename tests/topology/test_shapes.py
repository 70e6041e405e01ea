"""Every topology under every routing: paths, freedom from deadlock, and throughput."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

import eidola_par
from eidola_par.plan import make_plan
from eidola_par.topology.paths import walk
from tests.helpers import (
    LINK,
    PACKET_PS,
    collective,
    delivers_all,
    dragonfly,
    experiment,
    fabric,
    program,
    write,
)

IDLE = {"kind": "compute", "time": "1us"}
ANY_PATH = ["ecmp", "spray", "adaptive"]
SHORT = {"link": LINK | {"latency": "100ns"}}


def grid(kind, *shape, **more):
    return {"kind": kind, "shape": list(shape), **more}


@pytest.mark.parametrize("routing", ["dimension_order", "ecmp"])
@pytest.mark.parametrize(
    ("gpus", "topology", "links"),
    [
        (7, {"kind": "ring"}, 14),
        (60, grid("torus", 5, 4, 3), 360),
        (8, grid("torus", 2, 2, 2), 24),
        (10, grid("torus", 4, 1, 3), 48),
        (12, grid("mesh", 4, 3), 34),
        (24, grid("hyperx", 4, 3, gpus_per_switch=2), 48 + 60),
    ],
)
def test_a_grid_routes_by_shortest_paths(gpus, topology, links, routing):
    built = make_plan(experiment(fabric(gpus, topology, routing=routing), IDLE)).topology
    assert len(built.links) == links
    sources, targets = np.divmod(np.arange(gpus**2), gpus)
    hops = np.bincount(
        np.concatenate([f for f, _ in walk(built, 0, sources, targets, 0)]), None, gpus**2
    )
    graph = csr_array((np.ones(links), (built.links["source"], built.links["target"])))
    assert (hops == shortest_path(graph, unweighted=True)[sources, targets]).all()


def test_dimension_order_mends_the_first_dimension_first(simulate):
    links = simulate(fabric(9, grid("mesh", 3, 3)), program((0, write(8, 100)))).links
    assert links[links["packets"] > 0]["to"].tolist() == ["gpu1", "gpu2", "gpu5", "gpu8"]


@pytest.mark.parametrize("topology", [grid("torus", 16, 16, 16), dragonfly(8, 16, 8)])
def test_routes_grow_with_links(topology):
    built = make_plan(experiment(fabric(4096, topology), IDLE)).topology
    assert len(built.rules) + len(built.choices) < 20 * len(built.links)


@st.composite
def fabrics(draw, gpus, between_servers):
    width = draw(st.integers(2, 4))
    shape = [width, -(-gpus // width)] + [2] * draw(st.integers(0, 1))
    each = draw(st.sampled_from([None, 2]))
    grids = [grid(kind, *shape, gpus_per_switch=each) for kind in ("torus", "mesh", "hyperx")]
    trees = ["fat_tree"] + ["rail_optimised", "rail_only"] * between_servers
    choices = [
        *itertools.product([{"kind": "ring"}, *grids], ["dimension_order", *ANY_PATH]),
        *itertools.product([{"kind": kind, "radix": 6} for kind in trees], ANY_PATH),
        *itertools.product(
            [dragonfly(1, 3, 3), dragonfly(2, 2, 3)] * 2, [*ANY_PATH, "valiant", "ugal"]
        ),
    ]
    topology, routing = draw(st.sampled_from(choices))
    channels, flow = draw(st.integers(1, 2)), draw(st.sampled_from(["credit", "credit", "pfc"]))
    least_bytes = {"credit": 4160, "pfc": 10_000 + 3 * 4160 + 1}[flow]
    return SHORT | {
        "topology": topology, "routing": routing, "planes": draw(st.sampled_from([1, 1, 2])),
        "flow_control": flow, "switch": {"buffer": channels * least_bytes, "virtual_channels": channels},
    }  # fmt: skip


@st.composite
def systems(draw):
    if draw(st.booleans()):
        gpus = draw(st.integers(4, 24))
        return {"gpus": gpus, "network": draw(fabrics(gpus, False))}
    local, servers = draw(st.integers(4, 5)), draw(st.integers(2, 4))
    node, network = draw(fabrics(local, False)), draw(fabrics(local * servers, True))
    return {"gpus": local * servers, "node": node | {"gpus": local}, "network": network}


@settings(max_examples=120)
@given(machine=systems(), seed=st.integers(0, 9))
def test_all_to_all_finishes_with_the_smallest_buffers(tmp_path_factory, machine, seed):
    step = collective("alltoall", machine["gpus"] * 40_000)
    with eidola_par.run(
        experiment(machine, step, seed=seed), tmp_path_factory.mktemp("x") / "x.h5"
    ) as run:
        assert delivers_all(run)
        assert not run.links["lost_packets"].any()


def throughput(simulate, machine, step):
    """What a GPU receives in the steady middle of a run, as a share of one link's payload rate."""
    result = simulate(machine, step, fidelity="packet", output={"interval": "10us"})
    received = result.counter("received_bytes", start="60us", end="140us").to_numpy().sum()
    return received / machine["gpus"] / (80e6 / PACKET_PS * 4096)


def uniform(load):
    return {
        "kind": "traffic",
        "pattern": "uniform",
        "size": 4096,
        "load": load,
        "duration": "150us",
    }


def test_a_torus_saturates_at_its_bisection(simulate):
    # A packet crosses k/4 links in each dimension, of which a GPU has two.
    machine, theory = (
        fabric(144, grid("torus", 12, 12), {"buffer": "16MiB"}, **SHORT),
        8 / 12 * 143 / 144,
    )
    assert throughput(simulate, machine, uniform(1)) == pytest.approx(theory, rel=0.1)


def test_an_oversubscribed_tree_saturates_at_its_uplinks(simulate):
    tree = {"kind": "fat_tree", "radix": 16, "tiers": 2, "oversubscription": 3}
    machine, theory = fabric(192, tree, {"buffer": "1MiB"}, **SHORT), 1 / 3 * 191 / 180
    assert throughput(simulate, machine, uniform(0.5)) == pytest.approx(theory, rel=0.1)


@pytest.mark.parametrize(("routing", "theory"), [("minimal", 1 / 8), ("valiant", 7 / 16)])
def test_a_dragonfly_under_its_worst_traffic(simulate, routing, theory):
    # A group's 8 GPUs send to the next. One of its 8 global links leads there; detours take two each.
    machine = fabric(72, dragonfly(2, 4, 2), {"buffer": "256KiB"}, routing=routing, **SHORT)
    step = program(("0-71", write("self+8", "8MiB")))
    assert throughput(simulate, machine, step) == pytest.approx(theory, rel=0.1)


def test_ugal_detours_only_when_it_pays(simulate):
    machine = fabric(72, dragonfly(2, 4, 2), {"buffer": "256KiB"}, routing="ugal", **SHORT)
    assert throughput(simulate, machine, program(("0-71", write("self+8", "8MiB")))) > 7 / 16
    assert throughput(simulate, machine, uniform(0.7)) == pytest.approx(0.7, rel=0.02)


def test_planes_multiply_a_flow(simulate):
    one, four = (simulate(fabric(2, planes=n), program((0, write(1, "32MiB")))) for n in (1, 4))
    assert one.time_us / four.time_us == pytest.approx(4, rel=0.02)


def test_without_spines_a_packet_changes_rail_in_the_target_server(simulate):
    machine = {
        "preset": "dgx-h100",
        "gpus": 24,
        "network": {"topology": {"kind": "rail_only", "radix": 64}},
    }
    links = simulate(machine, program((1, write(20, "1MiB")))).links
    assert set(links[links["packets"] > 0]["to"]) == {
        "rail1.switch0",
        "gpu17",
        "server2.switch0",
        "gpu20",
    }


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        (fabric(17, grid("torus", 4, 4)), "room for 16 GPUs, but there are 17"),
        (fabric(99, dragonfly(2, 2, 2)), "room for 5 groups"),
        (fabric(8, routing="spray"), "routing: this has no effect"),
        (fabric(8, {"kind": "ring"}, routing="valiant"), "valiant needs a dragonfly"),
        (fabric(8, flow_control="trim"), "trimming needs"),
        (fabric(8, switch={"buffer": "64KiB"}, flow_control="pfc"), "PFC needs 112481 B"),
        (fabric(8, congestion_control="dcqnc"), "did you mean dcqcn?"),
        (fabric(8) | {"recovery": {"reroute_after": "1us"}}, "no link goes down"),
    ],
)
def test_refusals(refusal, machine, message):
    assert message in refusal(machine, IDLE)
