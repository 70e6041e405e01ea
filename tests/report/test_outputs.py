"""The report, the figures, the exports and the comparison."""

import csv
import itertools
import json
import shutil
from collections import defaultdict

import h5py
import pytest

import eidola_par
from eidola_par.report.figures.catalogue import FIGURES
from tests.cases import cases
from tests.helpers import cables, collective, eidola, program, system, write

MARKUP = '<img src=x onerror="alert(1)"></pre>$\\x{$'
FORMULA = "=cmd|'/c calc'!A1"


@pytest.fixture
def hostile(simulate):
    graph = cables((0, MARKUP), (1, MARKUP), (2, MARKUP), (MARKUP, FORMULA), (3, FORMULA))
    lanes = program(
        ("0-2", {"compute": {"time": "3us", "label": MARKUP}}, write(3, "1MiB", FORMULA)),
        (
            3,
            {"compute": {"time": "9us", "label": FORMULA}},
            {"wait": FORMULA},
            {"read": {"from": 0, "size": 99}},
        ),
    )
    lanes["lanes"][0]["name"] = MARKUP
    return simulate(system(4, graph), lanes, collective("all_reduce", "64KiB", repeat=2))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_is_quiet_and_offline_and_names_stay_text(hostile, simulate):
    from playwright.sync_api import sync_playwright

    other = simulate(system(4), collective("all_reduce", "64KiB"))
    page_path = eidola_par.write_report(hostile, against=other)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        noise, requests = [], []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda item: noise.append(item))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(page_path.as_uri())
        assert (noise, [url for url in requests if not url.startswith("data:")]) == (
            [],
            [page_path.as_uri()],
        )
        assert MARKUP in page.inner_text("body")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 500)")
        assert {title for title, _ in FIGURES.values()} < set(page.locator("h2").all_inner_texts())


def test_every_figure_saves_for_papers(hostile, tmp_path):
    for name, suffix in zip(FIGURES, itertools.cycle(("png", "svg", "pdf"))):
        hostile.figure(name).savefig(path := tmp_path / f"{name}.{suffix}")
        assert path.stat().st_size > 3000
    assert hostile.figure("link_use", start="5us", end="9us").axes[0].get_xlim() == (5, 9)


@pytest.mark.parametrize("name", ["deadlock", "time limit", "cycles", "idle ranks", "nothing"])
def test_odd_runs_have_reports_and_exports(tmp_path, name):
    idle = {
        "system": system(1, {"kind": "full_mesh"}),
        "workload": [{"kind": "compute", "time": "0us"}],
    }
    result = eidola_par.run(cases(tmp_path).get(name, idle), tmp_path / "x.h5")
    page = eidola_par.write_report(result).read_text()
    assert ("Complete in" in page) == (result.status == "complete")
    eidola_par.export(result, "perfetto", tmp_path / "x.json")
    assert json.loads((tmp_path / "x.json").read_text())["traceEvents"]


def test_a_perfetto_trace_has_nested_slices_bound_arrows_and_counters(hostile, tmp_path):
    assert (
        eidola("export", hostile.path, "--format", "perfetto", "-o", tmp_path / "t.json").returncode
        == 0
    )
    phases, tracks = defaultdict(list), defaultdict(list)
    for event in json.loads((tmp_path / "t.json").read_text())["traceEvents"]:
        phases[event["ph"]].append(event)
    for event in phases["X"]:
        tracks[event["tid"]].append(
            (round(event["ts"] * 1000), round((event["ts"] + event["dur"]) * 1000))
        )
    assert all(
        a[1] <= b[0] for track in tracks.values() for a, b in itertools.pairwise(sorted(track))
    )
    assert sorted(e["id"] for e in phases["s"]) == sorted({e["id"] for e in phases["f"]})
    assert len(phases["s"]) == len(hostile.transfers) == 4
    for arrow in phases["s"] + phases["f"]:
        assert round(arrow["ts"] * 1000) in [start for start, _ in tracks[arrow["tid"]]]
    assert max(e["args"]["value"] for e in phases["C"] if "use" in e["name"]) == 100


def test_csv_tables_keep_formulas_as_text_and_sum_to_the_totals(hostile, tmp_path):
    eidola_par.export(hostile, "csv", tmp_path / "tables")
    tables = {
        p.stem: list(csv.DictReader(p.read_text().splitlines()))
        for p in (tmp_path / "tables").iterdir()
    }
    cells = {cell for rows in tables.values() for row in rows for cell in row.values()}
    assert f"'{FORMULA}" in cells
    assert not any(cell.startswith("=") for cell in cells)
    assert (
        sum(int(row["busy_ps"]) for row in tables["link_busy_ps"]) == hostile.links["busy_ps"].sum()
    )
    assert (
        sum(int(row["bytes"]) for row in tables["traffic"])
        == hostile.summary()["payload_bytes_sent"]
    )


def test_diff_says_what_moved(simulate):
    steps = {"kind": "compute", "time": "9us"}, collective("all_gather", "1MiB")
    slow = system(4) | {"links": [{"from": "gpu2", "bandwidth": "100Gb/s"}]}
    text = "\n".join(eidola_par.diff(simulate(system(4), *steps), simulate(slow, *steps)))
    for expected in (
        "system.links.0.bandwidth: not set -> 100Gb/s", "Critical path:\n  serialisation",
        "Steps:\n  1 (collective)", "all_gather of 1 MiB on 4 GPUs", "(time busy):\n  gpu2 -> switch0",
    ):  # fmt: skip
        assert expected in text
    assert "0 (compute)" not in text


def test_communication_is_hidden_only_under_compute(simulate):
    compute = {"kind": "compute", "time": "5us", "stream": "other"}
    result = simulate(system(2), compute, collective("all_gather", "1MiB"))
    assert result.overlap([0]).loc[0].tolist() == [0, 5_000_000, result.end_ps - 5_000_000, 0]


def test_one_links_series_reads_only_its_rows(simulate, monkeypatch):
    result = simulate(system(64), collective("alltoall", "1MiB"), output={"interval": "1cycle"})
    rows_read, read = [], h5py.Dataset.__getitem__

    def counting(dataset, rows):
        rows_read.append(len(found := read(dataset, rows)))
        return found

    monkeypatch.setattr(h5py.Dataset, "__getitem__", counting)
    series = result.counter("queued_byte_ns", 100, interval="1us")
    assert series.attrs["unit"] == "B ns"
    assert result.counter("busy_ps", 100).sum().item() > 0
    assert sum(rows_read) < 600


def test_a_damaged_file_gets_one_line(hostile, tmp_path):
    chunk = h5py.File(hostile.path)["counters/link/busy_ps/rows"].id.get_chunk_info(0)
    content = bytearray(hostile.path.read_bytes())
    content[chunk.byte_offset : chunk.byte_offset + 64] = bytes(64)
    (tmp_path / "bad.h5").write_bytes(content)
    done = eidola("report", tmp_path / "bad.h5")
    assert (done.returncode, done.stderr.count("\n"), "damaged" in done.stderr) == (2, 1, True)
    assert not (tmp_path / "bad.html").exists()
