import pytest

import eidola_par
from eidola_par import summary
from tests.helpers import collective, experiment, program, write

MI300 = {"preset": "mi300x-8", "gpus": 4}
SHAPES = {
    "gemv_all_reduce": ({"m": 8192, "k": 4096}, 8192 * 2 * 2, 8192 * 4096 * 2),
    "gemm_alltoall": ({"m": 4096, "n": 2048, "k": 1024}, 4096 * 2048 * 2, 6144 * 1024 * 2),
    "embedding_alltoall": (
        {"batch": 1024, "tables": 16, "dim": 64, "pooling": 20}, 1024 * 16 * 64 * 2, 1024 * 16 * 64 * 40,
    ),
}  # fmt: skip


def kernel(op, **more):
    return {"kind": "kernel", "op": op, "shape": SHAPES[op][0], **more}


@pytest.mark.parametrize("detailed", ["0-3", [1], "none"])
@pytest.mark.parametrize(
    "options", [{}, {"fused": False}, {"persistent": False, "peers_first": False}]
)
@pytest.mark.parametrize("op", SHAPES)
def test_every_form_of_a_kernel_moves_the_same_bytes(simulate, op, options, detailed):
    result = simulate(MI300, kernel(op, **options), simulation={"detailed_gpus": detailed})
    _, moved_bytes, read_bytes = SHAPES[op]
    assert result.status == "complete"
    assert result.gpus["received_bytes"].tolist() == [moved_bytes * 3 // 4] * 4
    assert (result.gpus["data_reads"] * 64).tolist() == pytest.approx([read_bytes] * 4, rel=0.01)


def test_fusing_hides_the_transfers_of_a_kernel_of_many_waves(simulate):
    step = kernel("gemm_alltoall") | {"shape": {"m": 8192, "n": 4864, "k": 8192}}
    compute_us = 2 * 8192 * 4864 * 8192 / 668e6
    fused, late, unfused = (
        simulate(MI300, step | more).time_us
        for more in ({}, {"peers_first": False}, {"fused": False})
    )
    assert fused == pytest.approx(compute_us, rel=0.01)
    assert fused < late < unfused


ISOLATED = {
    "kernel": [kernel("gemv_all_reduce")],
    "congested": [
        collective("all_reduce", "1MiB"),
        {"kind": "traffic", "stream": "b", "pattern": "hot_spot", "arrivals": "poisson", "load": 0.3,
         "size": "16KiB", "duration": "50us"},
        program((1, {"read": {"from": 0, "size": 9000}}, write(0, 8, "=x")), (0, {"wait": "=x"})),
    ],
}  # fmt: skip


@pytest.mark.parametrize("fidelity", ["packet", "train"])
@pytest.mark.parametrize("name", ISOLATED)
def test_a_target_in_isolation_sees_what_it_saw_in_the_full_run(tmp_path, name, fidelity):
    config = experiment(
        {"preset": "dgx-h100", "gpus": 12}, *ISOLATED[name], fidelity=fidelity,
        output={"detail": True}, variability={"skew": {"mean": "5us"}},
    )  # fmt: skip
    full = eidola_par.run(config, tmp_path / "full.h5")
    eidola_par.export(full, "profile", tmp_path / "sent.csv")
    config["isolate"] = {"gpus": [0], "path": tmp_path / "sent.csv"}
    alone = eidola_par.run(config, tmp_path / "alone.h5")
    assert alone.status == "complete"
    seen = ["issuer", "arrived_ps"]  # a peer's serial numbers also count flags that it keeps local
    assert alone.keyed("arrivals", 0)[seen].tolist() == full.keyed("arrivals", 0)[seen].tolist()
    assert alone.gpus.loc[0].equals(full.gpus.loc[0])
    assert alone.gpus["flag_reads"].tolist() == [full.gpus["flag_reads"][0]] + [0] * 11
    assert summary(alone)["payload_bytes_delivered"] == summary(full)["payload_bytes_delivered"]


def test_a_profile_needs_every_transfer(simulate, tmp_path):
    with pytest.raises(eidola_par.InputError, match=r"output\.detail"):
        eidola_par.export(
            simulate(MI300, collective("all_gather", 64)), "profile", tmp_path / "x.csv"
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": {"m": 8}}, "gemv_all_reduce needs m, k"),
        ({"shape": {"m": 8, "kk": 8}}, "did you mean k?"),
        ({"tile": [8, 8]}, "a tile of gemv_all_reduce"),
        ({"fused": False, "peers_first": True}, "peers_first: this has no effect"),
    ],
)
def test_a_faulty_kernel_is_refused(refusal, change, message):
    assert message in refusal(MI300, kernel("gemv_all_reduce") | change)
