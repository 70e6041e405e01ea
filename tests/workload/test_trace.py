import gzip
import json
import shutil

import pytest

from eidola_par import summary
from tests import traces
from tests.helpers import SHARED, needs_shared, system

KINETO = SHARED / "samples" / "kineto"
MEGATRON, RESNET = KINETO / "megatron_tp8_a100", KINETO / "resnet_ddp4_mi300"


def trace(path, **more):
    return {"kind": "trace", "path": path, **more}


def reduce_us(result):
    return summary(result)["collectives"][0]["time_us"]


@pytest.mark.parametrize("layout", ["old", "new", "merged"])
@pytest.mark.parametrize("bandwidth", ["400Gb/s", "4Gb/s"])
def test_a_collective_is_simulated_anew_and_its_wait_counts_once(
    simulate, tmp_path, layout, bandwidth
):
    path = traces.write_trace(tmp_path / "trace", 3, layout)
    result = simulate(system(3, link={"bandwidth": bandwidth}), trace(path))
    figures = summary(result)
    (row,), (replay,) = figures["collectives"], figures["traces"]
    assert (row["op"], row["bytes"], row["count"]) == ("all_reduce", 4 * traces.ELEMENTS, 2)
    assert row["recorded_us"] == traces.TRANSFER_US
    # The blocking copy carries each step's gain or loss into the next.
    change_us = 2 * (row["time_us"] - traces.TRANSFER_US)
    assert replay["replayed_us"] == pytest.approx(replay["recorded_us"] + change_us, rel=0.02)
    assert any("inferred" in note for note in figures["notes"])


def test_sync_records_give_the_same_dependencies_without_inference(simulate, tmp_path):
    slow = system(2, link={"bandwidth": "4Gb/s"})
    inferred = simulate(slow, trace(traces.write_trace(tmp_path / "a")))
    told = simulate(slow, trace(traces.write_trace(tmp_path / "b", sync_records=True)))
    assert told.end_ps == inferred.end_ps
    assert not any("inferred" in note for note in summary(told)["notes"])


def test_without_host_time_only_kernels_and_collectives_are_left(simulate, tmp_path):
    result = simulate(system(2), trace(traces.write_trace(tmp_path / "t"), host_scale=0))
    assert result.time_us == pytest.approx(2 * (traces.COMPUTE_US + 55 + reduce_us(result)))


def test_selected_steps_follow_each_other(simulate, tmp_path):
    some = simulate(system(2), trace(traces.write_trace(tmp_path / "a", steps=4), steps=[2, 4]))
    two = simulate(system(2), trace(traces.write_trace(tmp_path / "b", steps=2)))
    assert some.end_ps == two.end_ps


def test_a_wrong_clock_is_found_and_corrected(simulate, tmp_path):
    path = traces.write_trace(tmp_path / "t", 3)
    right = simulate(system(3), trace(path))
    shifted = [event | {"ts": event["ts"] + 50_000} for event in traces.rank_events(0, 3)]
    traces.write_rank(path, 0, 3, shifted)
    wrong = simulate(system(3), trace(path))
    assert wrong.end_ps == right.end_ps
    assert any("rank 0 was 50 ms ahead" in note for note in summary(wrong)["notes"])


def test_broadcasts_do_not_align_clocks(simulate, tmp_path):
    for rank in range(2):
        events = traces.rank_events(rank, 2)
        for event in events:
            if "Collective name" in event["args"]:
                event["args"]["Collective name"] = "broadcast"
                event["dur"] = 10  # so the root ends long before its peer starts
        traces.write_rank(tmp_path, rank, 2, events)
    assert not any(
        "lock" in note for note in summary(simulate(system(2), trace(tmp_path)))["notes"]
    )


def test_a_send_is_paired_with_its_receive(simulate, tmp_path):
    for rank, name in enumerate(["recv", "send"]):
        events = traces.rank_events(rank, 2, steps=1)
        for event in events:
            if "Collective name" in event["args"]:
                event["args"]["Collective name"] = name
        traces.write_rank(tmp_path, rank, 2, events)
    result = simulate(system(2), trace(tmp_path))
    assert result.gpus["written_bytes"].tolist() == [0, 4 * traces.ELEMENTS]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda p: (p / "rank1.json").unlink(), "no trace is of rank 1"),
        (lambda p: (p / "rank2.json").unlink(), "no trace is of rank 2"),
        (lambda p: shutil.copy(p / "rank1.json", p / "x.json"), "rank 1 is also in rank1.json"),
        (lambda p: (p / "rank1.json").write_text('{"traceEvents": [{"ph'), "rank1.json: the file is cut"),
        (lambda p: (p / "a.json.gz").write_bytes(gzip.compress(b"{}" * 99)[:20]), "cut off"),
        (lambda p: (p / "rank1.json").write_text("{}"), "not a PyTorch profiler trace"),
        (lambda p: traces.write_rank(p, 1, 3, traces.rank_events(1, 3, elements=8)), "disagree"),
        (lambda p: traces.write_rank(p, 1, 3, traces.rank_events(1, 3, steps=1)), "rank 1 has 1"),
    ],
)  # fmt: skip
def test_a_faulty_trace_is_refused(refusal, tmp_path, damage, message):
    damage(path := traces.write_trace(tmp_path / "t", 3))
    assert message in refusal(system(3), trace(path))


@needs_shared
def test_megatron(simulate):
    figures = summary(simulate({"preset": "dgx-a100"}, trace(MEGATRON)))
    assert figures["time_us"] == pytest.approx(633_700, rel=0.02)
    assert sum(row["count"] for row in figures["collectives"]) == 84
    assert figures["collectives"][-1]["time_us"] == pytest.approx(611, rel=0.07)
    hostless = simulate({"preset": "dgx-a100"}, trace(MEGATRON, host_scale=0))
    assert hostless.time_us == pytest.approx(184_000, rel=0.05)
    slow = {"preset": "dgx-a100", "node": {"link": {"bandwidth": "6GB/s"}}}
    assert simulate(slow, trace(MEGATRON)).time_us > 2e6


@needs_shared
def test_megatron_with_one_clock_100_ms_off(simulate, tmp_path):
    for source in MEGATRON.glob("*.gz"):
        content = json.loads(gzip.decompress(source.read_bytes()))
        for event in content["traceEvents"] if content["distributedInfo"]["rank"] == 3 else []:
            event["ts"] += 100_000
        (tmp_path / source.stem).write_text(json.dumps(content))
    figures = summary(simulate({"preset": "dgx-a100"}, trace(tmp_path)))
    assert figures["time_us"] == pytest.approx(633_700, rel=0.01)
    assert any("rank 3 was 100" in note or "rank 3 was 99.9" in note for note in figures["notes"])


@needs_shared
def test_resnet(simulate):
    figures = summary(simulate({"preset": "mi300x-8"}, trace(RESNET)))
    assert figures["time_us"] == pytest.approx(140_200, rel=0.02)
    large = [row["time_us"] for row in figures["collectives"] if row["bytes"] > 26e6]
    assert large == pytest.approx([315] * 3, rel=0.15)
