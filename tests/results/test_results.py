import h5py
import pytest

import eidola_par
from eidola_par import InputError, diff, load
from eidola_par.results import store, writer
from eidola_par.results.layout import COUNTERS
from tests.cases import cases
from tests.helpers import collective, program, system, write


@pytest.mark.parametrize("interval", ["auto", "700ns"])
@pytest.mark.parametrize("name", ["packets", "trains", "servers"])
def test_bins_sum_to_totals_and_no_link_is_over_full(tmp_path, name, interval):
    config = cases(tmp_path)[name]
    result = eidola_par.run(config, tmp_path / "out.h5", overrides={"output.interval": interval})
    for width_ps in (result.interval_ps, 3 * result.interval_ps, result.interval_ps + 12_345):
        for kind, totals in (("link", result.links), ("gpu", result.gpus)):
            for counter in COUNTERS[kind]:
                sums = result.counter(counter, interval=width_ps).sum()
                assert sums.tolist() == totals[counter].tolist()
        assert result.counter("busy_ps", interval=width_ps).max(axis=None) <= width_ps
    figures = eidola_par.summary(result)
    assert figures["payload_bytes_sent"] == figures["payload_bytes_delivered"] > 0


def test_idle_and_steady_stretches_take_no_rows(simulate):
    steps = program((0, write(1, "40MiB"), {"compute": "1s"}, write(1, "40MiB")))
    result = simulate(system(2), steps, output={"interval": "1cycle"})
    assert result.length("counters/link/payload_bytes/rows") == 4
    window = result.counter("busy_ps", 0, start="999.999998ms", end="1000.000002ms")
    assert window[0].tolist() == [0, 0, 1000, 1000]


def test_the_automatic_interval_follows_the_end_time_alone(simulate):
    idle = {"kind": "compute", "time": "900us", "stream": "long"}
    busy = simulate(system(4), idle, collective("all_reduce", "16MiB"))
    assert busy.interval_ps == simulate(system(4), idle).interval_ps


def test_rows_that_outgrow_memory_give_the_same_file(tmp_path, monkeypatch):
    config = cases(tmp_path)["cycles"]
    roomy = eidola_par.run(config, tmp_path / "a.h5")
    monkeypatch.setattr(store, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(writer, "SLAB_BYTES", 1000)
    assert diff(roomy, eidola_par.run(config, tmp_path / "b.h5")) == []
    assert not list(tmp_path.glob(".*"))


def test_spans_carry_their_names(simulate):
    compute = {"kind": "compute", "time": "5us", "label": "gemm"}
    spans = simulate(system(2), compute, collective("all_gather", "1MiB")).spans(1)
    assert spans[["activity", "name"]].to_numpy().tolist() == [
        ["compute", "gemm"], ["step", "compute"], ["collective", "all_gather"], ["step", "collective"]
    ]  # fmt: skip


def test_an_unfinished_run_leaves_an_earlier_result_alone(tmp_path):
    good, stuck = (cases(tmp_path)[name] for name in ("idle ranks", "deadlock"))
    before = eidola_par.run(good, tmp_path / "out.h5").path.read_bytes()
    assert eidola_par.run(stuck, tmp_path / "out.h5").path.name == "out.unfinished.h5"
    assert (tmp_path / "out.h5").read_bytes() == before


def test_other_files_are_refused(simulate, tmp_path):
    whole = simulate(system(2), collective("all_gather", "1MiB")).path.read_bytes()
    (tmp_path / "cut.h5").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text.h5").write_text("hello")
    (tmp_path / "newer.h5").write_bytes(whole)
    h5py.File(tmp_path / "foreign.h5", "w").close()
    with h5py.File(tmp_path / "newer.h5", "r+") as file:
        file.attrs["format_version"] = 99
    messages = {"cut": "cut off", "text": "not HDF5", "foreign": "not an Eidola", "newer": "newer"}
    for name, message in (messages | {"absent": "no such"}).items():
        with pytest.raises(InputError, match=message):
            load(tmp_path / f"{name}.h5")
