import pytest

from eidola_par import diff
from tests.helpers import LATENCY_PS, PACKET_PS, system

HEADER = "gpu,time_ns,op,peer,bytes,flag\n"
ROWS = "0,100.5,write,1,4096,go\n1,0,wait,,,go\n1,10,write,2,4096,\n2,9000,read,0,4096,\n"
ONE_WAY_PS = 2 * (PACKET_PS + LATENCY_PS)


def profile(tmp_path, text):
    (tmp_path / "p.csv").write_text(text, newline="")
    return {"kind": "profile", "path": tmp_path / "p.csv"}


def test_rows_issue_at_their_time_or_when_their_lane_is_free(simulate, tmp_path):
    transfers = simulate(system(3), profile(tmp_path, HEADER + ROWS)).transfers
    request_ps = 2 * (1280 + LATENCY_PS)
    assert transfers["issued_ps"].tolist() == [100_500, 100_500 + ONE_WAY_PS, 9_000_000]
    latencies_ps = transfers["arrived_ps"] - transfers["issued_ps"]
    assert latencies_ps.tolist() == [ONE_WAY_PS, ONE_WAY_PS, request_ps + ONE_WAY_PS]


def test_a_write_lands_in_its_own_cycle(simulate, tmp_path):
    step = profile(tmp_path, HEADER + "0,1001,write,1,16,\n")
    machine = system(2, link={"header": "0B"}, gpu={"clock": "2GHz"})
    written = simulate(machine, step, output={"interval": "1cycle"}).counter("written_bytes", 0)[0]
    assert written[written > 0].to_dict() == {1_001_000: 16}


@pytest.mark.parametrize(
    "text",
    [
        (HEADER + ROWS).replace(",", ";").replace("100.5", "100,5"),
        (HEADER + ROWS).replace(",", "\t").replace("\n", "\r\n"),
        "\ufeffMy profile,,,\n\n" + HEADER.upper() + ",,,,,\n" + ROWS.replace("write", " Write "),
        "GPU,Time (ns),op,peer,bytes,flag,remarks\n" + "".join(reversed(ROWS.splitlines(True))),
    ],
)
def test_a_profile_as_people_save_it(simulate, tmp_path, text):
    clean = simulate(system(3), profile(tmp_path, HEADER + ROWS))
    assert diff(clean, simulate(system(3), profile(tmp_path, text))) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "0,1,wrote,1,8,\n", "p.csv:2: unknown op 'wrote'; did you mean write?"),
        (HEADER + "0,1,write,7,8,\n", "p.csv:2: peer 7 is past"),
        (HEADER + "0,-1,write,1,8,\n", "time_ns must be a plain number"),
        (HEADER + "0,1,write,1", "cut off"),
        (HEADER + "0,1,wait,,,\n", "a wait needs a flag"),
        (HEADER.replace(",", ";") + "0;1.500;write;1;8;\n", "could be a fraction"),
        (HEADER.replace("_ns", "_us") + ROWS, "unknown column 'time_us'"),
        (HEADER, "no rows"),
        (ROWS, "no header"),
    ],
)
def test_a_faulty_profile_is_refused(refusal, tmp_path, text, message):
    assert message in refusal(system(3), profile(tmp_path, text))


ANNOTATED = """workgroup,time_ticks,op,peer,bytes,label
1,900000000000002000,write,0,64,tile
0,500000000000000000,start
0,500000000000004000,write,0,64,tile
1,900000000000000000,start
0,500000000000005000,mark,,,epilogue
"""


@pytest.mark.parametrize(("occupancy", "started_us"), [(None, 0), (1, 1)])
def test_annotated_profiles_in_ticks_with_a_file_for_each_gpu(
    simulate, tmp_path, occupancy, started_us
):
    for gpu in (1, 2):
        (tmp_path / f"rank{gpu}.csv").write_text(ANNOTATED)
    step = {"kind": "profile", "path": tmp_path, "clock": "2GHz", "occupancy": occupancy}
    result = simulate(system(3, gpu={"compute_units": 1}), step)
    assert result.status == "complete"
    assert (result.transfers["issued_ps"] / 1e6).tolist() == [1, 2] * 2
    spans = result.spans(2).query("activity == 'compute'")
    assert spans[["workgroup", "name"]].to_numpy().tolist() == [
        [1, "tile"],
        [0, "tile"],
        [0, "epilogue"],
    ]
    assert spans["start_ps"].iloc[1] == pytest.approx(started_us * 1e6, rel=0.01)
