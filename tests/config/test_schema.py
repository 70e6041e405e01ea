import jsonschema
import pytest
import yaml

import eidola_par
from eidola_par.config.schema import reference
from tests.cases import cases
from tests.helpers import ROOT, cables, program, save, write

VALIDATOR = jsonschema.Draft202012Validator(eidola_par.schema())


def test_the_reference_is_current():
    assert (ROOT / "docs" / "settings.md").read_text() == reference(), "eidola schema --markdown"


def test_the_schema_accepts_the_examples_and_every_feature(tmp_path):
    VALIDATOR.check_schema(VALIDATOR.schema)
    features = [save(config, tmp_path / f"{name}.yaml") for name, config in cases(tmp_path).items()]
    for path in [*(ROOT / "configs").glob("*.yaml"), *features]:
        written = yaml.safe_load(path.read_text())
        VALIDATOR.validate(without_empty_keys(written))


def without_empty_keys(value):
    if isinstance(value, dict):
        return {key: without_empty_keys(own) for key, own in value.items() if own is not None}
    return list(map(without_empty_keys, value)) if isinstance(value, list) else value


@pytest.mark.parametrize(
    "fault",
    [
        {"sede": 1},
        {"seed": -1},
        {"system": {"preset": "dgx"}},
        {"workload": [{"kind": "compute", "time": 5}]},
    ],
)
def test_the_schema_and_the_program_refuse_alike(fault):
    config = {"system": {"preset": "dgx-h100"}, "workload": [{"kind": "compute", "time": "5us"}]}
    assert VALIDATOR.is_valid(config)
    assert not VALIDATOR.is_valid(config | fault)
    with pytest.raises(eidola_par.InputError):
        eidola_par.check(config | fault)


def test_a_listed_link_takes_a_preset(simulate):
    machine = {"network": {"topology": cables((0, 1, {"preset": "ib-ndr"}))}}
    links = simulate(machine, program((0, write(1, 8)))).links
    assert set(links["bytes_per_s"]) == {50 * 10**9}
