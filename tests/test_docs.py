"""The code in the docs runs."""

import re

import pytest

import eidola_par
from analysis import post_processing
from tests import traces
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(code, id=f"{page.stem}-{index}")
        for page in PAGES
        for index, code in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    ]


@pytest.mark.parametrize("text", [b for b in blocks("yaml") if "workload:" in b.values[0]])
def test_experiments_are_valid(tmp_path, text):
    traces.write_trace(tmp_path / "traces")
    (tmp_path / "x.yaml").write_text(text)
    assert eidola_par.check(tmp_path / "x.yaml")["events"] > 0


@pytest.mark.parametrize("code", blocks("python"))
def test_python_runs(tmp_path, monkeypatch, capsys, code):
    monkeypatch.chdir(tmp_path)
    eidola_par.run(eidola_par.init("all-reduce")[0], overrides={"workload.0.size": "64KiB"}).close()
    exec(code, {})
    assert capsys.readouterr().out


def test_the_worked_example(tmp_path, capsys):
    post_processing.main(tmp_path / "use.png")
    assert "congestion" in capsys.readouterr().out
    assert (tmp_path / "use.png").exists()
