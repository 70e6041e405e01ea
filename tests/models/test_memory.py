"""The memory's fluid model against closed forms, and against a line-by-line reference."""

import heapq
from collections import deque

import pytest

from tests.helpers import LATENCY_PS, PACKET_PS, program, system, write

LINE_PS = 1000  # 64 B at 64 GB/s
ONE_WAY_PS = 2 * (PACKET_PS + LATENCY_PS)


def machine(sync=None, latency="0ns", **gpu):
    memory = {"bandwidth": "64GB/s", "latency": latency}
    return system(2, gpu={"memory": memory, "sync": sync or {}, **gpu})


def line_by_line(pollers, poll_ps, longest_poll_ps, loads, flag_ps):
    """Serves one line at a time, in turn. Returns the reads, the wake times and the loads' ends.

    A poller has one read out at a time; `loads` are start times and counts of lines.
    """
    coming = [(start_ps, "poll", index, poll_ps) for index, start_ps in enumerate(pollers)]
    coming += [(start_ps, "load", index, lines) for index, (start_ps, lines) in enumerate(loads)]
    heapq.heapify(coming)
    waiting, now_ps, reads, woken, ends = deque(), 0, 0, [], {}
    while coming or waiting:
        now_ps = now_ps if waiting else max(now_ps, coming[0][0])
        while coming and coming[0][0] <= now_ps:
            waiting.append(heapq.heappop(coming))
        issued_ps, kind, index, rest = waiting.popleft()
        now_ps += LINE_PS
        if kind == "load" and rest > 1:
            heapq.heappush(coming, (now_ps, kind, index, rest - 1))
        elif kind == "load":
            ends[index] = now_ps
        elif issued_ps >= flag_ps:
            reads, woken = reads + 1, [*woken, issued_ps]
        else:
            reads += 1
            period_ps = min(2 * rest, longest_poll_ps)
            heapq.heappush(coming, (max(issued_ps + rest, now_ps), kind, index, period_ps))
    return reads, sorted(woken), [ends[index] for index in range(len(loads))]


@pytest.mark.parametrize("longest_ns", [100, 400])
@pytest.mark.parametrize(
    ("pollers", "loads"), [(3, 0), (40, 1), (40, 12), (90, 30), (250, 0), (300, 20), (600, 64)]
)
def test_polls_and_loads_share_the_memory_as_in_the_reference(simulate, pollers, loads, longest_ns):
    starts_ps = [1 + 7919 * index for index in range(pollers)]
    work = [(10**7 + 900_000 * index, 30_000 // loads + 13 * index) for index in range(loads)]
    lanes = [(0, {"compute": f"{ps}ps"}, {"wait": "go"}) for ps in starts_ps]
    lanes += [(0, {"compute": f"{ps}ps"}, {"load": 64 * lines}) for ps, lines in work]
    lanes += [(0, {"compute": "250us"}, write("self", 0, "go"))]
    sync = {"mode": "backoff", "poll": "100ns", "max_poll": f"{longest_ns}ns"}
    result = simulate(machine(sync), program(*lanes), simulation={"detailed_gpus": [0]})
    reads, woken, ends = line_by_line(starts_ps, 100_000, longest_ns * 1000, work, 250_000_000)

    spans, tolerance = result.spans(0), 0 if pollers == 3 else 0.02
    assert result.gpus["flag_reads"][0] == pytest.approx(reads, rel=tolerance)
    waits = sorted(spans[spans["activity"] == "wait"]["end_ps"])
    assert waits == pytest.approx(woken, rel=tolerance)
    loaded = spans[spans["name"] == "load"].sort_values("start_ps")["end_ps"]
    assert loaded.tolist() == pytest.approx(ends, rel=0.04)  # worst at the edge of saturation
    assert result.gpus["data_reads"][0] == sum(lines for _, lines in work)


def test_accesses_share_bandwidth_and_then_pay_the_latency(simulate):
    lanes = program((0, {"load": 6400}), (0, {"store": 19_200}))
    ends = simulate(machine(latency="1us"), lanes).spans(0).query("activity == 'compute'")["end_ps"]
    assert ends.tolist() == [1_200_000, 1_400_000]


def test_without_detail_an_access_takes_its_time_on_an_idle_memory(simulate):
    lanes = program((0, {"load": 6400}), (0, {"store": 19_200}))
    assert simulate(machine(), lanes, simulation={"detailed_gpus": "none"}).end_ps == 300_000


def test_a_peers_write_and_read_go_through_the_memory(simulate):
    detail = {"simulation": {"detailed_gpus": [1]}}
    written = simulate(machine(latency="1us"), program((0, write(1, 4096))), **detail)
    assert written.end_ps == ONE_WAY_PS + 64 * LINE_PS + 1_000_000
    lane = program((0, {"read": {"from": 1, "size": 4096}}))
    assert (
        simulate(machine(latency="1us"), lane, **detail).end_ps - simulate(machine(), lane).end_ps
        == 1_064_000
    )


@pytest.mark.parametrize("fidelity", ["packet", "train"])
def test_a_slow_memory_holds_back_a_flag_until_all_its_data_is_in(simulate, fidelity):
    slow = system(2, gpu={"memory": {"bandwidth": "10GB/s"}})
    detail = {"fidelity": fidelity, "detailed_gpus": [1]}
    result = simulate(
        slow, program((0, write(1, 4_096_001, "x")), (1, {"wait": "x"})), simulation=detail
    )
    assert result.end_ps == pytest.approx(ONE_WAY_PS + 409_600_000, rel=0.001)
