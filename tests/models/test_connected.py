"""Reordering, pauses, congestion control, failures and optical circuits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eidola_par
from eidola_par.report.text import summary_text
from tests.helpers import (
    LATENCY_PS,
    PACKET_PS,
    cables,
    collective,
    delivers_all,
    dragonfly,
    experiment,
    fabric,
    program,
    write,
)

TREE = {"kind": "fat_tree", "radix": 4, "tiers": 3}
TWO_WAYS = cables((0, "a"), ("a", "b"), ("a", "c"), ("b", "d"), ("c", "d"), ("d", 1))
SLOW_WAY = [{"from": "b", "to": "d", "latency": "40us"}]


@pytest.mark.parametrize(
    "network",
    [{"routing": "spray"}, {"routing": "adaptive"}, {"flow_control": "pfc"},
     {"congestion_control": "dcqcn"}, {"congestion_control": "uec"}],
)  # fmt: skip
def test_a_lone_flow_runs_at_line_rate(simulate, network):
    result = simulate(fabric(16, TREE, **network), program((0, write(15, 1000 * 4096))))
    assert result.end_ps == 1005 * PACKET_PS + 6 * LATENCY_PS


@pytest.mark.parametrize("packets", [2, 3, 4, 5])
@pytest.mark.parametrize("detail", [[], [{"load": 64}]])
def test_a_flag_waits_for_data_on_a_slower_path(simulate, packets, detail):
    machine = fabric(2, TWO_WAYS, links=SLOW_WAY, routing="spray")
    machine["gpu"] = {"memory": {"bandwidth": "1TB/s"}}
    later_flags = {"repeat": {"times": 30, "ops": [write(1, 0, "later")]}}
    sender = (0, write(1, packets * 4096 + 4096, "own"), {"compute": "2us"}, later_flags)
    result = simulate(machine, program(sender, (1, *detail, {"wait": "own"})))
    arrived_ps = result.transfers["arrived_ps"]
    assert delivers_all(result)
    assert arrived_ps.is_monotonic_increasing
    assert arrived_ps.min() > 40e6


def incast(simulate, **network):
    result = simulate(fabric(17, **network), program(("1-16", write(0, "64MiB"))))
    first_end_ps = int(result.transfers["arrived_ps"].min())
    shares = result.counter("written_bytes", range(1, 17), end=first_end_ps).sum().astype(float)
    return result.summary(), shares.sum() ** 2 / (16 * (shares**2).sum())


def test_dcqcn_shares_an_incast_and_spares_it_the_pauses(simulate):
    alone, _ = incast(simulate, flow_control="pfc")
    figures, fairness = incast(simulate, congestion_control="dcqcn")
    assert fairness > 0.95
    assert figures["busiest_links"][0]["utilisation"] > 0.9
    assert 10 * figures["pause_us"] < alone["pause_us"]
    assert figures["marked_packets"] >= figures["rate_cuts"] > 0


def test_a_window_shares_an_incast_and_resends_what_is_trimmed(simulate):
    figures, fairness = incast(simulate, congestion_control="uec")
    assert fairness > 0.95
    assert figures["busiest_links"][0]["utilisation"] > 0.9
    assert figures["resent_bytes"] == 4096 * figures["lost_packets"] > 0
    assert figures["payload_bytes_delivered"] == figures["payload_bytes_sent"] == 1 << 30


def test_pfc_alone_pauses_a_bystander(simulate):
    graph = cables(
        *((gpu, "a") for gpu in range(2, 19)),
        ("a", "b", {"bandwidth": "800Gb/s"}),
        (0, "b"),
        (1, "b"),
    )
    flows = program(("2-17", write(0, "16MiB")), (18, {"compute": "2ms"}, write(1, "8MiB")))
    times_us = []
    for network in ({"flow_control": "pfc"}, {"congestion_control": "dcqcn"}):
        victim = simulate(fabric(19, graph, {"buffer": "320KiB"}, **network), flows).transfers.iloc[
            -1
        ]
        times_us.append((victim["arrived_ps"] - victim["issued_ps"]) / 1e6)
    alone_us = 174
    assert times_us[0] > 5 * alone_us
    assert times_us[1] < 1.5 * alone_us


def test_pfc_keeps_within_the_buffer(simulate):
    result = simulate(
        fabric(9, flow_control="pfc"),
        program(("1-8", write(0, "4MiB"))),
        output={"interval": "1us"},
    )
    assert result.counter("queued_byte_ns").to_numpy().max() / 1000 <= 8 * 160 * 1024
    assert result.links["pause_ps"].max() == pytest.approx(7 / 8 * result.end_ps, rel=0.05)


def test_a_counter_shows_the_allowed_rate(simulate):
    machine = fabric(5, congestion_control="dcqcn")
    result = simulate(machine, program(("1-4", write(0, "64MiB"))))
    allowed = result.counter("allowed_bytes", start="3ms", end="4ms").to_numpy().sum()
    assert allowed / 1e-3 == pytest.approx(50e9, rel=0.15)


def test_a_link_is_slow_for_a_time(simulate):
    change = {"from": 0, "bandwidth": "100Gb/s", "at": "100us", "until": "300us"}
    plain, slowed = (
        simulate(fabric(2, links=links), program((0, write(1, "32MiB"))))
        for links in (None, [change])
    )
    assert slowed.time_us - plain.time_us == pytest.approx(150, abs=0.5)


def test_packets_are_lost_until_routes_change_and_then_resent(simulate):
    failure = [{"from": "b", "to": "d", "down": True, "at": "50us"}]
    machine = fabric(2, TWO_WAYS, links=failure, routing="spray")
    machine["recovery"] = {"reroute_after": "20us", "resend_after": "30us"}
    result = simulate(machine, program((0, write(1, "8MiB"))))
    lost = result.summary()["lost_packets"]
    assert delivers_all(result)
    assert lost == pytest.approx(22e6 / PACKET_PS / 2, rel=0.05)
    assert result.end_ps == pytest.approx((2048 + lost) * PACKET_PS + 4 * LATENCY_PS, rel=0.01)


def test_a_gpu_that_is_cut_off_for_good_is_named(simulate):
    machine = fabric(16, TREE, links=[{"from": 5, "down": True, "at": "20us"}])
    figures = simulate(machine, collective("alltoall", "8MiB")).summary()
    assert (figures["status"], figures["cut_off_gpu"]) == ("deadlock", 5)
    assert figures["payload_bytes_delivered"] + figures["stranded_bytes"] == 15 * 8 << 20
    assert "Link gpu5 -> leaf2 is down for good, since 20 us" in summary_text(figures)


FAILING = st.fixed_dictionaries({
    "from": st.sampled_from(["gpu1", "gpu?", "gpu1?", "*2", "*"]), "down": st.just(True),
    "at": st.sampled_from(["0us", "3us", "11us"]), "until": st.sampled_from(["12us", "40us", "900us"]),
})  # fmt: skip
RAILS = {
    "gpus": 16,
    "preset": "alps-gh200",
    "network": {"topology": {"kind": "rail_only", "radix": 8}},
}


@settings(max_examples=50)
@given(
    machine=st.sampled_from([
        fabric(16, TREE), fabric(16, TREE, congestion_control="uec"), RAILS,
        fabric(16, TREE, planes=2, congestion_control="dcqcn"), {"preset": "dgx-h100", "gpus": 16},
        fabric(16, {"kind": "torus", "shape": [4, 4]}, {"buffer": 4160}),
        fabric(16, dragonfly(2, 2, 2), {"buffer": 4160}, routing="valiant"),
        fabric(16, {"kind": "optical", "period": "9us", "dark": "1us", "gpus_per_switch": 4}),
    ]),
    failures=st.lists(FAILING, min_size=1, max_size=3),
    reroute=st.sampled_from(["0us", "5us", "100us"]),
)  # fmt: skip
def test_everything_arrives_if_links_return(tmp_path_factory, machine, failures, reroute):
    machine = machine | {
        "links": failures,
        "recovery": {"reroute_after": reroute, "resend_after": "20us"},
    }
    reads = program(("0-15", {"read": {"from": "self+5", "size": 9000}}), stream="reads")
    config = experiment(machine, collective("alltoall", "512KiB"), reads)
    with eidola_par.run(config, tmp_path_factory.mktemp("x") / "x.h5") as result:
        assert delivers_all(result)


def optical(gpus, **more):
    return fabric(gpus, {"kind": "optical", "period": "100us", "dark": "10us", **more})


def test_a_packet_waits_for_its_circuit(simulate):
    # A rotor lights distance 3 in its third period.
    result = simulate(optical(5, rewire="rotor"), program((0, write(3, 4096))))
    assert result.end_ps == 210e6 + PACKET_PS + LATENCY_PS


def test_a_schedule_repeats_and_idle_periods_are_free(simulate):
    machine = optical(3, schedule=[[[0, 1]], [[0, 2], [1, 0]]])
    result = simulate(machine, program((0, {"compute": "1000s"}, write(2, 4096))))
    assert result.end_ps == 10**15 + 110 * 10**6 + PACKET_PS + LATENCY_PS
    assert result.run["windows"] < 20


def test_circuits_follow_demand_and_add_up(simulate):
    flows = program(("0-7", write("self+3", 20_000 * 4096)))
    one, two = (simulate(optical(8, ports=ports), flows) for ports in (1, 2))
    assert one.end_ps == pytest.approx(110e6 + 20_000 * PACKET_PS, rel=0.002)
    assert two.end_ps == pytest.approx(110e6 + 10_000 * PACKET_PS, rel=0.01)


@pytest.mark.parametrize("rewire", ["demand", "rotor"])
@pytest.mark.parametrize("each", [None, 3])
def test_all_to_all_survives_rewiring(simulate, rewire, each):
    machine = optical(12, rewire=rewire, gpus_per_switch=each, ports=2)
    assert delivers_all(simulate(machine, collective("alltoall", "24MiB")))


def test_a_schedule_that_lacks_a_circuit_is_refused(refusal):
    message = refusal(optical(3, schedule=[[[0, 1]]]), program((1, write(2, 1))))
    assert "schedule: the workload needs a circuit from 1 to 2" in message


def test_energy_is_wire_bits_times_the_links_energy(simulate):
    joules = [
        simulate(fabric(2, link={"preset": name}), program((0, write(1, 4096)))).summary()[
            "energy_j"
        ]
        for name in ("cpo-800", "pluggable-800")
    ]
    assert joules == pytest.approx(2 * 8 * (4096 + 82) * np.array([6.9e-12, 18.75e-12]))
