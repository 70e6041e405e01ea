import pytest

from eidola_par import check, summary
from tests.helpers import cables, collective, experiment, program, system, write

RATES = [(400, 400, 400), (400, 400, 100), (100, 400, 400), (400, 100, 200), (200, 800, 100)]


def chain(rates, **switch):
    """GPUs 0 and 2 reach GPU 1 through two switches."""
    first, second, third = ({"bandwidth": f"{rate}Gb/s"} for rate in rates)
    graph = cables((0, "a", first), (2, "a", first), ("a", "b", second), ("b", 1, third))
    return system(3, graph, **switch)


def both(simulate, *arguments):
    return [simulate(*arguments, fidelity=fidelity) for fidelity in ("packet", "train")]


@pytest.mark.parametrize("forwarding", ["store", "cut_through"])
@pytest.mark.parametrize("rates", RATES)
def test_a_lone_flow_is_exact(simulate, rates, forwarding):
    machine = chain(rates, forwarding=forwarding, buffer="256KiB")
    packets, trains = both(simulate, machine, program((0, write(1, 2**30 - 1000))))
    assert trains.end_ps == packets.end_ps
    assert 100 * trains.run["events"] <= packets.run["events"]
    columns = ["packets", "wire_bytes", "payload_bytes", "busy_ps"]
    assert trains.links[columns].equals(packets.links[columns])


@pytest.mark.parametrize("joiner", [0, 2])
@pytest.mark.parametrize("rates", RATES)
def test_a_small_flow_slips_into_a_long_one(simulate, rates, joiner):
    flows = program((0, write(1, "1GiB")), (joiner, {"compute": "10ms"}, write(1, "4KiB")))
    packets, trains = (r.transfers for r in both(simulate, chain(rates, buffer="256KiB"), flows))
    assert trains["arrived_ps"].tolist() == pytest.approx(packets["arrived_ps"].tolist(), abs=1e6)


def test_a_slow_train_shows_as_a_steady_load_on_a_fast_link(simulate):
    result = simulate(chain((100, 400, 400)), program((0, write(1, "1GiB"))), fidelity="train")
    busy = result.counter("busy_ps", result.link_id("a", "b")).iloc[1:-2, 0] / result.interval_ps
    assert busy.tolist() == pytest.approx([0.25] * len(busy), abs=0.01)


def test_flows_of_unequal_size_share_fairly(simulate):
    flows = program((0, write(1, "256MiB")), (2, write(1, "16MiB")), (0, write(1, "8MiB")))
    packets, trains = (r.transfers for r in both(simulate, system(3), flows))
    assert trains["arrived_ps"].tolist() == pytest.approx(packets["arrived_ps"].tolist(), rel=0.05)


def test_auto_is_exact_when_that_is_cheap(simulate):
    small, large = (collective("all_reduce", size) for size in ("1MiB", "8GiB"))
    assert summary(simulate({"preset": "dgx-h100"}, small))["fidelity"] == "packet"
    assert summary(simulate({"preset": "dgx-h100"}, large))["fidelity"] == "train"


@pytest.mark.parametrize("op", ["all_reduce", "broadcast", "alltoall"])
@pytest.mark.parametrize("machine", [("dgx-a100", 8), ("dgx-h100", 16), ("mi300x-8", 16)])
def test_collectives_take_the_same_time_as_trains(simulate, machine, op):
    preset, gpus = machine
    packets, trains = both(simulate, {"preset": preset, "gpus": gpus}, collective(op, "24MiB"))
    assert trains.end_ps == pytest.approx(packets.end_ps, rel=0.05 if op == "alltoall" else 0.02)


@pytest.mark.parametrize(
    "topology", [{"kind": "fat_tree", "radix": 8}, {"kind": "torus", "shape": [4, 8]}]
)
def test_a_train_that_fills_a_buffer_blocks_no_others(simulate, topology):
    packets, trains = both(simulate, system(32, topology), collective("alltoall", "128MiB"))
    assert trains.end_ps == pytest.approx(packets.end_ps, rel=0.05)


def test_auto_shortens_trains_only_where_flows_meet():
    machine = system(32, {"kind": "fat_tree", "radix": 8})
    steps = (collective(op, "2GiB") for op in ("alltoall", "all_reduce"))
    crossing, ring = (check(experiment(machine, step))["train_packets"] for step in steps)
    assert crossing < 8 and ring > 32
