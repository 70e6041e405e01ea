import gzip

import pytest

from tests.helpers import LATENCY_PS, PACKET_PS, system

ONE_WAY_PS = 2 * (PACKET_PS + LATENCY_PS)
ACK_PS = 2 * (1280 + LATENCY_PS)


def matrix(tmp_path, *lines):
    flows, triggers = (sum(word in line for line in lines) for word in ("->", "trigger id"))
    path = tmp_path / "flows.cm"
    path.write_text("\n".join(["Nodes 6", f"Connections {flows}", f"Triggers {triggers}", *lines]))
    return {"kind": "flows", "path": path}


def issued(result):
    return result.transfers.sort_values("tag")["issued_ps"].tolist()


def test_triggers_arrive_a_path_time_after_the_last_byte(simulate, tmp_path):
    step = matrix(
        tmp_path,
        "0->1 id 1 start 2.5 size 4096 send_done_trigger 1 recv_done_trigger 2",
        "2->3 id 2 trigger 1 size 1",
        "1->3 id 3 trigger 2 size 1",
        "4->5 id 4 trigger 2 size 1",
        "trigger id 1 oneshot",
        "trigger id 2 oneshot",
    )
    arrived_ps = 2_500_000 + ONE_WAY_PS
    later_ps = arrived_ps + ACK_PS
    assert issued(simulate(system(6), step)) == [2_500_000, later_ps, arrived_ps, later_ps]


@pytest.mark.parametrize(("kind", "first_us"), [("multishot", 0), ("barrier count 2", 10)])
def test_counting_triggers(simulate, tmp_path, kind, first_us):
    step = matrix(
        tmp_path,
        "0->1 id 1 start 0 size 4096 send_done_trigger 7",
        "2->3 id 2 start 10 size 4096 send_done_trigger 7",
        "4->5 id 3 trigger 7 size 1",
        "5->4 id 4 trigger 7 size 1",
        f"trigger id 7 {kind}",
    )
    expected = [us * 10**6 + ONE_WAY_PS + ACK_PS for us in (first_us, 10)]
    assert issued(simulate(system(6), step))[2:] == expected


def test_case_spacing_comments_and_gzip_change_nothing(simulate, tmp_path):
    path = tmp_path / "typed.cm.gz"
    text = "# mine\r\nNODES\t6\r\n\r\nconnections 1\r\n 0 -> 1  START 0 Size 4096 # one\r\n"
    path.write_bytes(gzip.compress(text.encode("utf-8-sig")))
    assert simulate(system(6), {"kind": "flows", "path": path}).end_ps == ONE_WAY_PS


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["0->1 start 0 size"], "flows.cm:4: a word is repeated or has no value"),
        (["0->6 start 0 size 1"], "flows.cm:4: hosts count from 0 to 5"),
        (["1->1 start 0 size 1"], "cannot send to itself"),
        (["0->1 start 0 sise 1"], "did you mean size?"),
        (["0->1 start -1 size 1"], "start must be microseconds"),
        (["0->1 start 0 size 1 prio 3"], "priorities are not simulated"),
        (["0->1 trigger 3 size 1"], "trigger 3 is not defined"),
        (
            ["0->1 trigger 3 size 1", "trigger id 3 oneshot"],
            "flows.cm:5: oneshot trigger 3 needs 1",
        ),
        (["0->1 start 0 size 1", "# 1->0"], "says 2 connections, but 1 follow"),
    ],
)
def test_a_faulty_matrix_is_refused(refusal, tmp_path, lines, message):
    assert message in refusal(system(6), matrix(tmp_path, *lines))
