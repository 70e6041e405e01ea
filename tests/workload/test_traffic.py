import numpy as np
import pandas
import pytest

from tests.helpers import system


def traffic(pattern, **more):
    return {
        "kind": "traffic",
        "pattern": pattern,
        "size": 4096,
        "load": 0.2,
        "duration": "1ms",
        **more,
    }


def shares(result):
    """The share of a full sender's messages between each two GPUs."""
    counts = np.zeros((4, 4))
    np.add.at(counts, (result.transfers["from"], result.transfers["to"]), 1)
    return counts / (0.2 * 1e9 / 83_200)


OTHERS = 1 - np.eye(4)
TO_TWO = np.outer([1, 1, 0, 1], [0, 0, 1, 0])


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (traffic("uniform"), OTHERS / 3),
        (traffic("uniform", senders=[1], arrivals="poisson"), OTHERS / 3 * [[0], [1], [0], [0]]),
        (traffic("incast", target=2), TO_TWO),
        (traffic("hot_spot", target=2, share=0.4), 0.4 * TO_TWO + OTHERS / 3 * [[0.6], [0.6], [1], [0.6]]),
        (traffic("Neighbor"), (np.roll(np.eye(4), 1, 0) + np.roll(np.eye(4), -1, 0)) / 2),
    ],
)  # fmt: skip
def test_patterns(simulate, step, expected):
    assert shares(simulate(system(4), step)) == pytest.approx(expected, abs=0.04)


def test_a_permutation_follows_the_seed(simulate):
    found = [shares(simulate(system(4), traffic("permutation"), seed=s)).round() for s in range(4)]
    assert all((m.sum(0) == 1).all() and (m.sum(1) == 1).all() and not m.trace() for m in found)
    assert len({matrix.tobytes() for matrix in found}) > 1


@pytest.mark.parametrize(
    "text",
    [
        "0,2,2,0\n0,0,0,0\n1,0,0,0\n0,0,3,9\n",
        "Weights\n\n;a;b;c;d\na;;2;2,0;\nb;0;0;0;0\nc;1;0;0;0\nd;0;0;3;0\n",
        ",0,1,2,3\n0,0,2,2,0\n1,0,0,0,0\n2,1,0,0,0\n3,0,0,3,0\n",
        "0 2 2 0\n0 0 0 0\n1 0 0 0\n0 0 3 0",
    ],
)
def test_a_matrix_sets_relative_rates(simulate, tmp_path, text):
    (tmp_path / "m.csv").write_text(text)
    expected = np.array([[0, 2, 2, 0], [0, 0, 0, 0], [1, 0, 0, 0], [0, 0, 3, 0]]) / 4
    found = shares(simulate(system(4), traffic("matrix", path=tmp_path / "m.csv")))
    assert found == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize(
    ("arrivals", "variation"), [("steady", 0), ("poisson", 1), ("bursty", 15**0.5)]
)
def test_arrivals_keep_the_rate_and_differ_in_their_gaps(simulate, arrivals, variation):
    step = traffic("incast", senders=[1], arrivals=arrivals, duration="10ms")
    gaps = pandas.Series(simulate(system(4), step).transfers["issued_ps"]).diff()
    assert gaps.mean() == pytest.approx(83_200 / 0.2, rel=0.05)
    assert gaps.std() / gaps.mean() == pytest.approx(variation, rel=0.05)


def test_settings_of_other_patterns_are_refused(refusal):
    assert "target: this has no effect" in refusal(system(4), traffic("uniform", target=1))
    assert "burst: this has no effect" in refusal(system(4), traffic("uniform", burst=2))
    assert "exactly one of load and rate" in refusal(system(4), traffic("uniform", rate="1GB/s"))
