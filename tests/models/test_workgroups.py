import pytest

from eidola_par import summary
from eidola_par.report.text import summary_text
from tests.helpers import program, system, write

BARRIER = [write("self", 0, "all"), {"wait": {"flag": "all", "count": 16}}, {"compute": "1us"}]


def grid(workgroups, *ops, occupancy=2):
    lane = {"gpu": 0, "workgroups": workgroups, "occupancy": occupancy, "ops": list(ops)}
    return {"kind": "program", "lanes": [lane]}


def machine(**sync):
    return system(2, gpu={"compute_units": 4, "sync": sync})


def test_workgroups_run_in_waves(simulate):
    spans = (
        simulate(machine(), grid(20, {"compute": "1us"})).spans(0).query("activity == 'compute'")
    )
    assert spans.sort_values("workgroup")["start_ps"].tolist() == [0] * 8 + [1e6] * 8 + [2e6] * 4


def test_detail_is_chosen_per_gpu(simulate):
    step = grid(20, {"compute": "1us"})
    assert simulate(machine(), step, simulation={"detailed_gpus": [1]}).time_us == 1


def test_more_waiters_than_slots_deadlock_when_they_spin(simulate):
    figures = summary(simulate(machine(poll="1us"), grid(16, *BARRIER)))
    assert figures["out_of_slots"] == [{"gpu": 0, "spinning": 8, "workgroup": 8}]
    assert "DEADLOCK" in summary_text(figures)
    assert "more waiters than slots" in summary_text(figures)


def test_sleeping_workgroups_yield_their_slots_and_need_them_back(simulate):
    result = simulate(machine(wake_latency="500ns"), grid(16, *BARRIER))
    assert (result.status, result.time_us, result.gpus["flag_reads"][0]) == ("complete", 2.5, 32)


def waiters(count, needs=1):
    raising = [op for _ in range(needs) for op in ({"compute": "10.2us"}, write("self", 0, "go"))]
    return program(*[(0, {"wait": {"flag": "go", "count": needs}})] * count, (0, *raising))


def wakes_us(result):
    return sorted(result.spans(0).query("activity == 'wait'")["end_ps"] / 1e6)


def test_a_monitor_wakes_all_waiters_or_one_at_a_time(simulate):
    assert wakes_us(simulate(machine(wake_latency="1us"), waiters(3))) == [11.2] * 3
    assert wakes_us(simulate(machine(wake_latency="1us", wake="one"), waiters(3))) == [
        11.2,
        12.2,
        13.2,
    ]


def test_waiters_past_the_monitors_capacity_are_polled_from_a_log(simulate):
    result = simulate(machine(capacity=2, log_poll="4us"), waiters(3))
    assert wakes_us(result) == [10.2, 10.2, 12]
    assert result.gpus["flag_reads"][0] == 3 * 2 + 3


@pytest.mark.parametrize(("wake_on", "reads"), [("condition", 2), ("write", 4)])
def test_a_woken_waiter_checks_its_flag_again(simulate, wake_on, reads):
    result = simulate(machine(wake_on=wake_on), waiters(1, needs=3))
    assert (result.time_us, result.gpus["flag_reads"][0]) == (30.6, reads)


def test_back_off_doubles_up_to_its_limit(simulate):
    sync = {"mode": "backoff", "poll": "1us", "max_poll": "4us"}
    reads = simulate(machine(**sync), waiters(1), output={"interval": "1us"}).counter(
        "flag_reads", 0
    )[0]
    assert (reads[reads > 0].index / 1e6).tolist() == [0, 1, 3, 7, 11]


@pytest.mark.parametrize("sync", [{"poll": "50ns"}, {"mode": "backoff"}, {"capacity": 1}])
def test_a_long_wait_in_detail_costs_no_more_events(simulate, sync):
    gpu = {"compute_units": 4, "memory": {"bandwidth": "1TB/s"}, "sync": sync}

    def events(delay):
        late = program((1, {"compute": delay}, write(0, 64, "go")), stream="late")
        return simulate(system(2, gpu=gpu), grid(8, {"wait": "go"}), late).run["events"]

    assert events("10s") == events("10us")
