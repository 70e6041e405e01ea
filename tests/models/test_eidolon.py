import pytest

from eidola_par import summary
from tests.helpers import LATENCY_PS, PACKET_PS, collective, program, system, write

ONE_WAY_PS = 2 * (PACKET_PS + LATENCY_PS)
SPIN = {"sync": {"mode": "spin", "poll": "1us"}}


def waiting(delay):
    return program((0, {"wait": {"flag": "go"}}), (1, {"compute": delay}, write(0, 4096, "go")))


@pytest.mark.parametrize(("arrival_ps", "polls"), [(10_000_000, 10), (10_000_001, 11)])
def test_a_spin_resumes_on_the_first_poll_that_sees_the_flag(simulate, arrival_ps, polls):
    figures = summary(simulate(system(2, gpu=SPIN), waiting(f"{arrival_ps - ONE_WAY_PS}ps")))
    assert (figures["time_us"], figures["flag_reads"]) == (polls, polls + 1)


def test_a_long_wait_costs_no_more_events(simulate):
    short, long = (summary(simulate(system(2, gpu=SPIN), waiting(t))) for t in ("10us", "10s"))
    assert long["events"] == short["events"]
    assert long["flag_reads"] == 10_000_004


def test_a_gpu_acts_on_its_clock_edges(simulate):
    result = simulate(system(2, gpu={"clock": "500MHz"}), program((0, {"compute": "4.1ns"})))
    assert result.end_ps == 6000


def test_nested_repeats_count_their_waits_and_peers_wrap_round(simulate):
    lap = {"repeat": {"times": 3, "ops": [write("next", 4096, "token"), {"wait": "token"}]}}
    result = simulate(system(4), program(("0-3", {"repeat": {"times": 2, "ops": [lap, lap]}})))
    assert result.end_ps == 12 * ONE_WAY_PS


def test_a_deadlock_says_who_waits_for_what(simulate):
    stuck = program((0, {"compute": "3us"}, {"wait": "a"}, {"wait": "a"}), (1, write(0, 8, "a")))
    figures = summary(simulate(system(2), stuck))
    assert figures["status"] == "deadlock"
    assert figures["blocked"] == [
        {
            "gpu": 0,
            "lane": "lane 0",
            "workgroup": None,
            "flag": "a",
            "has": 1,
            "needs": 2,
            "since_us": 3,
        }
    ]


def test_a_time_limit_leaves_bytes_in_flight(simulate):
    limit = {"time_limit": "20us"}
    figures = summary(simulate(system(4), collective("all_reduce", "64MiB"), simulation=limit))
    assert (figures["status"], figures["time_us"], figures["collectives"]) == ("time_limit", 20, [])
    assert 0 < figures["payload_bytes_delivered"] < figures["payload_bytes_sent"]


def test_huge_sizes_and_times_do_not_wrap(simulate):
    result = simulate(system(2), program((0, {"compute": "100h"}, write(1, "8TiB"))))
    assert result.end_ps == 360_000 * 10**12 + (2**31 + 1) * PACKET_PS + 2 * LATENCY_PS
    assert summary(result)["payload_bytes_delivered"] == 2**43
    forever = program((0, {"repeat": {"times": 1000, "ops": [{"compute": "200h"}]}}))
    assert simulate(system(2), forever).status == "time_limit"


def test_crowds_wake(simulate):
    """More lanes, waiters, transfers and same-instant events than a burst or a margin."""
    crowd = [(0, {"wait": "go"}, write(1, 8, "done"))] * 12_000
    last = (1, write(0, 8, "go"), {"wait": {"flag": "done", "count": 12_000}})
    result = simulate(system(2, buffer="8KiB"), program(*crowd, last))
    assert (result.status, result.gpus["received_bytes"][1]) == ("complete", 8 * 12_000)


def test_flags_are_found_after_their_pool_has_grown(simulate):
    steps = []
    for stream in "abc":
        names = [f"{stream}{n}" for n in range(7000)]
        writer = (1, {"compute": "1us"}, *(write(0, 8, name) for name in names))
        steps.append(program(*((0, {"wait": name}) for name in names), writer) | {"stream": stream})
    assert simulate(system(2), *steps).status == "complete"
