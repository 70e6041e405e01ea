"""The htsim scenarios."""

import pytest

from analysis.scenarios import scenario
from eidola_par import run
from tests.helpers import SHARED, needs_shared

pytestmark = needs_shared


@pytest.fixture
def play(tmp_path):
    return lambda name, fidelity: run(
        scenario(SHARED / "peers", name, fidelity), tmp_path / f"{fidelity}.h5"
    )


@pytest.mark.parametrize(("name", "time_us"), [("4KiB", 6.4992), ("4MiB", 91.6128)])
def test_lone_flows(play, name, time_us):
    assert play(name, "auto").time_us == play(name, "train").time_us == time_us


@pytest.mark.parametrize(
    ("name", "hops", "htsim", "train_error"),
    [
        ("a", 3_055_616, None, 0.05),
        ("b", 6_156_288, None, 0.05),
        ("d", 372_736, pytest.approx(5462, rel=0.01), 0.01),
        ("e", 10_924_032, pytest.approx(4137, rel=0.03), 0.01),
    ],
)
def test_scenarios(play, name, hops, htsim, train_error):
    exact, trains = play(name, "auto"), play(name, "train")
    assert (exact.fidelity, exact.links["packets"].sum()) == ("packet", hops)
    assert htsim is None or exact.time_us == htsim
    assert trains.time_us == pytest.approx(exact.time_us, rel=train_error)
    assert 10 * trains.run["events"] <= exact.run["events"]


@pytest.mark.parametrize("network", [{"routing": "spray"}, {"congestion_control": "uec"}])
@pytest.mark.parametrize(("name", "least_us", "most_us"), [("a", 347, 420), ("b", 91, 115)])
def test_spraying_ends_as_htsim_does(tmp_path, name, least_us, most_us, network):
    config = scenario(SHARED / "peers", name, "auto")
    config["system"]["network"] |= network
    assert least_us <= run(config, tmp_path / "x.h5").time_us <= most_us
