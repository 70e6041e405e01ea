"""A damaged file is read or refused; it never ends in a traceback."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eidola_par
from tests import graphs, traces
from tests.cases import MATRIX, PROFILE
from tests.helpers import collective, experiment, system
from tests.topology.test_files import ASTRA, NS3, XML
from tests.topology.test_topology import TOPO

WORDS = [
    b"",
    b"-1",
    b"0",
    b"99999999999999999999",
    b"1e999",
    b"nan",
    b"\n",
    b'"',
    b",",
    b"\xff",
    b"[]",
    b"null",
    b" ",
]
EDITS = st.lists(
    st.tuples(st.integers(0, 10**6), st.integers(0, 4), st.sampled_from(WORDS)),
    min_size=1,
    max_size=3,
)


def sample(name, folder):
    """A file, and an experiment that reads it."""
    file = folder / "input"
    if name == "chakra":
        return graphs.pipeline(folder) / "job.0.et", experiment(
            system(2), {"kind": "trace", "path": folder}
        )
    if name == "kineto":
        return min(traces.write_trace(folder / "t").iterdir()), experiment(
            system(4), {"kind": "trace", "path": folder / "t"}
        )
    if name == "settings":
        file.write_text(
            json.dumps(
                experiment(
                    system(4, {"kind": "torus", "shape": [2, 2]}), collective("alltoall", 64)
                )
            )
        )
        return file, file
    steps = {"flows": MATRIX, "profile": PROFILE}
    file.write_text((steps | {"astra": ASTRA, "ns3": NS3, "nccl": XML, "htsim": TOPO})[name])
    if name in steps:
        return file, experiment(system(16), {"kind": name, "path": file})
    return file, experiment(
        {"network": {"topology": {"kind": "file", "path": file}}}, collective("alltoall", 64)
    )


@pytest.mark.parametrize(
    "name", ["chakra", "kineto", "settings", "flows", "profile", "astra", "ns3", "nccl", "htsim"]
)
def test_damage_is_read_or_refused(tmp_path, name):
    file, config = sample(name, tmp_path)
    clean = file.read_bytes()
    assert eidola_par.check(config)["payload_bytes"] > 0

    @settings(max_examples=150)
    @given(edits=EDITS)
    def survives(edits):
        data = bytearray(clean)
        for place, length, word in edits:
            data[place % len(clean) : place % len(clean) + length] = word
        file.write_bytes(data)
        with suppress(eidola_par.InputError):
            eidola_par.check(config)

    survives()
