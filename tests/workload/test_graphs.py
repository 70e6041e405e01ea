"""Chakra traces, and traces that are scaled."""

from collections import Counter

import pytest

from eidola_par import check
from eidola_par.workload.trace import chakra
from tests import traces
from tests.graphs import COLLECTIVE, SEND, node, pipeline, write_graphs
from tests.helpers import (
    LATENCY_PS,
    PACKET_PS,
    SHARED,
    delivers_all,
    experiment,
    needs_shared,
    system,
)

HOP_PS = 2 * (PACKET_PS + LATENCY_PS)
REDUCE = {"kind": COLLECTIVE, "comm_type": 0, "comm_size": 4096}


def trace(path, **more):
    return {"kind": "trace", "path": path, **more}


def calls(result):
    """The count and the bytes of each operation."""
    return {op: (len(own), own["bytes"].sum()) for op, own in result.collectives.groupby("op")}


@pytest.mark.parametrize("ending", ["", "job"])
def test_dependencies_streams_and_messages_set_the_time(simulate, tmp_path, ending):
    result = simulate(system(2), trace(pipeline(tmp_path / "et") / ending))
    assert result.end_ps == 15 * 10**6 + 3 * HOP_PS
    assert calls(result) == {"all_reduce": (1, 8192)}


def test_a_stream_and_a_thread_each_do_one_thing_at_a_time(simulate, tmp_path):
    nodes = [node(n, us=10, is_cpu_op=n > 2) for n in range(5)]
    result = simulate(system(2), trace(write_graphs(tmp_path / "et", nodes)))
    assert (result.time_us, result.gpus["host_ps"][0]) == (30, 20e6)


def test_speeds_and_stalls_scale(simulate, tmp_path):
    path = write_graphs(tmp_path / "et", [node(0, us=795), node(1, us=9000, data=[0], is_cpu_op=1)])
    result = simulate(
        system(2, gpu={"flops": "795TFLOP/s"}), trace(path, recorded_on="a100", host_clip="1ms")
    )
    assert result.time_us == 271 + 1000


def test_missing_ranks_take_the_groups_that_stand_like_the_originals(simulate, tmp_path):
    path = write_graphs(
        tmp_path / "et", [node(0, pg_name="t", **REDUCE), node(1, data=[0], pg_name="d", **REDUCE)]
    )
    (path / "comm_groups.json").write_text('{"t": [0, 1], "d": [0, 2], "all": [0, 1, 2, 3]}')
    traffic = simulate(system(8), trace(path, scale=True, widen="d")).traffic
    assert (traffic.to_numpy() > 0)[[0, 6]].tolist() == [
        [0, 1, 1, 0, 0, 0, 0, 0],
        [1, 0, 0, 0, 0, 0, 0, 1],
    ]


def test_a_profiler_trace_widens_and_varies(simulate, tmp_path):
    path = traces.write_trace(tmp_path / "t", 2)
    usual, wide = (
        simulate(system(2), trace(path)),
        simulate(system(8), trace(path, scale=True, vary=True)),
    )
    assert calls(wide) == calls(usual)
    assert set(wide.collectives["group_size"]) == {8}
    assert any("copied 4 times" in note for note in wide.run["notes"])


def test_variation_has_the_spread_between_ranks(simulate, tmp_path):
    path = write_graphs(tmp_path / "et", [node(0, us=90)], [node(0, us=110)])
    times = Counter(simulate(system(400), trace(path, scale=True, vary=True)).gpus["compute_ps"])
    assert times.keys() == {90e6, 110e6}
    assert times[90e6] == pytest.approx(200, abs=40)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (
            [node(1, data=[2]), node(2, data=[1]), node(3, data=[2])],
            "rank 1, node 2: it depends on itself, through node 1",
        ),
        ([node(1, data=[5])], "rank 1, node 1: it needs the data of node 5"),
        ([node(1), node(1)], "two nodes have the id 1"),
        (
            [node(4, COLLECTIVE, comm_type=3, comm_size=8)],
            "rank 1, node 4 (work): its collective (comm_type 3)",
        ),
        (
            [node(4, COLLECTIVE, comm_type=0)],
            "rank 1, node 4 (work): its size (comm_size) is unknown",
        ),
        ([node(4, pg_name="7", **REDUCE)], "the ranks of its group '7' are unknown"),
        ([node(4, SEND, comm_size=8, comm_dst=0)], "rank 1 has 1, rank 0 has 0"),
        ([], "has no nodes"),
    ],
)
def test_a_faulty_graph_is_refused(refusal, tmp_path, nodes, message):
    assert message in refusal(system(2), trace(write_graphs(tmp_path / "et", [node(0)], nodes)))


def test_a_missing_control_parent_is_noted(tmp_path):
    path = write_graphs(tmp_path / "et", [node(1, control=[77])])
    assert "of node 1 on 77" in check(experiment(system(2), trace(path)))["notes"][0]


def chain(folder, length):
    return write_graphs(folder, [node(n + 1, us=1, data=[n] * (n > 0)) for n in range(length)])


def test_a_trace_is_parsed_once_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("EIDOLA_CACHE_DIR", str(tmp_path / "cache"))
    config = experiment(system(2), trace(chain(tmp_path / "et", 9000)))
    check(config)
    monkeypatch.setattr(chakra, "_messages", None)
    check(config)
    chain(tmp_path / "et", 9001)
    with pytest.raises(TypeError):
        check(config)


@pytest.mark.slow
def test_a_chain_of_a_million_nodes(simulate, tmp_path):
    assert simulate(system(2), trace(chain(tmp_path / "et", 10**6))).time_us == 10**6


@needs_shared
@pytest.mark.parametrize(
    ("name", "gpus", "scale", "expected"),
    [
        ("chakra/all_reduce_8npus_1MB", 8, None, {"all_reduce": (1, 1 << 20)}),
        ("chakra/all_gather_4npus_1MB", 4, None, {"all_gather": (1, 4 << 20)}),
        ("chakra/all_to_all_16npus_1MB", 16, None, {"alltoall": (1, 1 << 20)}),
        ("chakra/reduce_scatter_8npus_1MB", 8, None, {"reduce_scatter": (1, 1 << 20)}),
        ("chakra/example_ring8_2025/workload", 8, None, {"all_reduce": (1, 1 << 20)}),
        ("chakra/pytorch_ddp_rank0", 2, True, {"all_reduce": (5, 102_228_128), "broadcast": (2, 212_904)}),
        ("kineto/ddp_a100_rank0_of_2", 2, True, {"all_reduce": (15, 306_684_384), "broadcast": (6, 638_712)}),
        ("kineto/alltoall_a100_rank3_of_8", 8, True,
         {"all_reduce": (18, 1_200_223_224), "alltoall": (42, 3_865_189_408)}),
    ],
)  # fmt: skip
def test_published_traces(simulate, name, gpus, scale, expected):
    result = simulate(
        {"preset": "dgx-a100", "gpus": gpus}, trace(SHARED / "samples" / name, scale=scale)
    )
    assert delivers_all(result)
    assert calls(result) == expected


@needs_shared
def test_published_sends_and_groups(simulate):
    folder = SHARED / "samples/chakra"
    ring = simulate(system(8), trace(folder / "custom_ring_allreduce_8"))
    assert (len(ring.transfers), ring.summary()["payload_bytes_delivered"]) == (
        8 * 14,
        8 * 1_835_008,
    )
    assert (
        check(experiment(system(16), trace(folder / "llm_pipeline_16")))["collective_calls"]
        == (2272 - 192) // 4
    )
