"""The engine against the slow reference, on random small systems."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import eidola_par
from eidola_par.plan import make_plan
from tests.helpers import cables, experiment, program, system, write
from tests.reference import Reference

RATES = st.sampled_from(["100Gb/s", "400Gb/s", "300GB/s", "7GB/s"])
LATENCIES = st.sampled_from(["1us", "300ns", "123ns", "5ns"])
SIZES = st.one_of(st.integers(1, 3000), st.sampled_from([1024, 8192, 20_000, 50_000]))
BACKOFF = {"mode": "backoff", "poll": "30ns", "max_poll": "400ns"}


@st.composite
def systems(draw):
    gpus = draw(st.integers(2, 7))
    link = {
        "bandwidth": draw(RATES),
        "latency": draw(LATENCIES),
        "payload": draw(st.sampled_from([512, 1024])),
        "header": draw(st.sampled_from([16, 64])),
        "flit": draw(st.sampled_from([1, 16])),
    }
    channels = draw(st.integers(1, 2))
    switch = {
        "buffer": channels * draw(st.sampled_from([1100, 3000, 50_000])),
        "latency": draw(st.sampled_from(["0ns", "70ns"])),
        "forwarding": draw(st.sampled_from(["store", "cut_through"])),
        "virtual_channels": channels,
    }
    nodes = draw(st.permutations([*range(gpus), *"abc"[: draw(st.integers(1, 3))]]))
    chords = draw(st.lists(st.tuples(st.sampled_from(nodes), st.sampled_from(nodes)), max_size=3))
    own = st.fixed_dictionaries({"bandwidth": RATES, "latency": LATENCIES})
    pairs = [*zip(nodes, nodes[1:] + nodes[:1], strict=True), *chords]
    graph = cables(*((a, b, draw(own)) for a, b in pairs if a != b))
    tree = {"kind": "fat_tree", "radix": 4, "tiers": draw(st.integers(2, 3))}
    topology = draw(
        st.sampled_from([{"kind": "switch"}, {"kind": "full_mesh"}, tree, graph, graph])
    )
    gpu = {
        "clock": draw(st.sampled_from([None, "1410MHz"])),
        "sync": draw(st.sampled_from([{}, {"poll": "170ns"}, {"wake_latency": "90ns"}, BACKOFF])),
    }
    return system(gpus, topology, link, gpu, **({} if topology["kind"] == "full_mesh" else switch))


@st.composite
def experiments(draw):
    """Ops are drawn in one global order, and a wait follows its write, so nothing deadlocks."""
    machine = draw(systems())
    gpus = machine["gpus"]
    lanes = [[gpu % gpus, {"compute": "0ns"}] for gpu in range(gpus + draw(st.integers(0, 3)))]
    for number in range(draw(st.integers(1, 25))):
        lane = draw(st.sampled_from(lanes))
        peer = (lane[0] + draw(st.integers(1, gpus - 1))) % gpus
        match draw(st.sampled_from(["write", "write", "flag", "flags", "read", "compute"])):
            case "write":
                lane.append(write(peer, draw(SIZES)))
            case "flag":
                lane.append(write(peer, draw(st.sampled_from([0, 100, 9000])), f"f{number}"))
                for waiter in lanes[peer::gpus]:
                    waiter.append({"wait": f"f{number}"})
            case "flags":
                lane.append({"repeat": {"times": 3, "ops": [write(peer, 2000, f"f{number}")]}})
                lanes[peer].append({"repeat": {"times": 3, "ops": [{"wait": f"f{number}"}]}})
            case "read":
                lane.append({"read": {"from": peer, "size": draw(SIZES)}})
            case "compute":
                lane.append({"compute": f"{draw(st.integers(1, 900))}ns"})
    interval = draw(st.sampled_from(["auto", "1cycle", "37ns"]))
    seed = draw(st.integers(0, 9))
    return experiment(machine, program(*lanes), output={"interval": interval}, seed=seed)


def accrued(charges, counter):
    """What the reference has charged by the end of each of a counter's bins."""
    width_ps = counter.index[1] - counter.index[0] if len(counter) > 1 else 1 << 60
    ends_ps = counter.index.to_numpy() + width_ps
    totals = np.zeros(counter.shape, np.int64)
    for owner, start_ps, end_ps, amount in charges:
        length_ps = max(1, end_ps - start_ps)
        totals[:, owner] += amount * (ends_ps - start_ps).clip(0, length_ps) // length_ps
    return totals


@settings(max_examples=120)
@given(experiments())
def test_times_and_counters_equal_the_reference(tmp_path, config):
    reference = Reference(make_plan(config))
    with eidola_par.run(config, tmp_path / "out.h5") as result:
        assert (result.status, reference.unfinished) == ("complete", 0)
        assert result.end_ps == reference.end_ps
        arrivals = result.transfers[["from", "to", "bytes", "arrived_ps"]].to_numpy().tolist()
        assert sorted(map(tuple, arrivals)) == sorted(reference.arrivals)
        for name, charges in reference.charges.items():
            counter = result.counter(name)
            ours, theirs = counter.to_numpy().cumsum(axis=0), accrued(charges, counter)
            assert (ours[-1] == theirs[-1]).all(), name
            # Joined ramps round once where the reference rounds each packet.
            slack = {"payload_bytes": 1, "queued_byte_ns": 2}.get(name, 0)
            assert np.abs(ours - theirs).max() <= slack, name
