import pytest

import eidola_par
from eidola_par.config import units
from eidola_par.plan import make_plan

GOOD = """system:
  preset: dgx-h100
  gpus: 16
workload:
  - kind: collective
    op: all_reduce
    size: 1MiB
"""
BOMB = "a: &a [1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{b}: &{b} [{f'*{a},' * 9}]\n" for a, b in zip("abcdefghi", "bcdefghij", strict=True)
)


@pytest.fixture
def refused(tmp_path):
    def check(text, **overrides):
        (tmp_path / "x.yaml").write_text(text)
        with pytest.raises(eidola_par.InputError) as caught:
            eidola_par.check(tmp_path / "x.yaml", overrides=overrides)
        return str(caught.value)

    return check


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD.replace("size", "sise"), "x.yaml:7: workload.0.sise: unknown key; did you mean size?"),
        (GOOD + "    size: 2MiB\n", "x.yaml:8: the key 'size' is repeated (first on line 7)"),
        (GOOD.replace("1MiB", "1us"), "x.yaml:7: workload.0.size: 'us' in '1us' is not a unit of size"),
        (GOOD.replace("h100", "h10"), "x.yaml:2: system.preset: unknown system preset"),
        (GOOD.replace("collective", "colective"), "x.yaml:5: workload.0.kind: unknown kind"),
        (GOOD.replace("16", "true"), "x.yaml:3: system.gpus: expected a number"),
        (GOOD + "    gpus: 0-16\n", "x.yaml:8: workload.0.gpus: there is no GPU 16"),
        (GOOD + "    root: 1\n", "all_reduce has no root"),
        (GOOD[:-15], "x.yaml:5: workload.0.size: this key is missing"),
        (GOOD + "output: {interval: 5}", "5 needs a unit"),
        (GOOD + "output: {interval", "not valid YAML"),
        ("", "expected settings"),
        (BOMB, "past the limit of 2,000,000 values"),
        ("a: " + "[" * 100 + "]" * 100, "nested past the limit"),
        ("a: &a [*a]", "nested past the limit"),
    ],
)  # fmt: skip
def test_a_fault_is_named_with_its_place(refused, text, message):
    assert message in refused(text)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"system.node.link.latency": "0ns"}, "latency must be above zero"),
        ({"system.node.link.bandwidth": 400}, "400 needs a unit"),
        ({"system.node.switch.buffer": 100}, "a buffer must hold a packet"),
        ({"system.node.link.speed": "1GB/s"}, "unknown key"),
        ({"workload.3.size": 1}, "workload has no part 3"),
        ({"system.gpu.sync.mode": "monitor", "system.gpu.sync.poll": "1us"}, "only with mode: spin"),
        ({"simulation.train_packets": 8}, "only with fidelity: train"),
        ({"system.gpus": 8, "system.network.link.latency": "1us"}, "all 8 GPUs are in one server"),
    ],
)  # fmt: skip
def test_a_faulty_or_idle_override_is_refused(refused, overrides, message):
    assert (text := refused(GOOD, **overrides)).startswith("--set ")
    assert message in text


def test_a_section_overrides_its_preset_key_by_key(tmp_path):
    (tmp_path / "x.yaml").write_text(GOOD.upper().replace("1MIB", "1 mib"))
    changes = {"system.node.link.bandwidth": "25GB/s", "system.network.preset": "ib-hdr"}
    system = make_plan(tmp_path / "x.yaml", changes).settings.system
    assert (system.node.link.bytes_per_s, system.node.link.payload_bytes) == (25e9, 256)
    assert system.network.link.bytes_per_s == 25e9


def test_units():
    assert (
        units.parse_rate_bytes_per_s("400Gb/s") == units.parse_rate_bytes_per_s("50 GB/s") == 5e10
    )
    assert [units.parse_size_bytes(s) for s in (12, "1.5KiB", "2kB", "1e3")] == [
        12,
        1536,
        2000,
        1000,
    ]
    assert [units.parse_time_ps(t) for t in ("0.1us", "30min")] == [10**5, 18 * 10**14]
    for size in ("8Mb", "-1", "0.5B", "1e99", "1,000"):
        with pytest.raises(ValueError):
            units.parse_size_bytes(size)
