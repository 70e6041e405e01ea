"""Generated transformer steps against closed forms and published times."""

import pytest

from analysis.megatron import RUNS, megatron
from tests.helpers import delivers_all, system

L, H, S = 8, 256, 128
ACTIVATION, WEIGHTS = S * H * 2, 12 * H * H * 2  # bytes of a sequence, and of a layer
GPU = {"flops": "1TFLOP/s", "memory": {"bandwidth": "100GB/s"}}


def training(batch=8, recompute="none", model=None, **parallel):
    model = {"layers": L, "hidden": H, "heads": 4, "sequence": S} | (model or {})
    return {
        "kind": "training",
        "model": model,
        "parallel": parallel,
        "batch": batch,
        "recompute": recompute,
    }


@pytest.mark.parametrize(
    ("step", "sent_bytes"),
    [
        (training(tensor=4), 8 * L * 4 * 2 * 3 * ACTIVATION),
        (training(tensor=4, sequence=True, recompute="selective"), 8 * L * 8 * 3 * ACTIVATION),
        (training(tensor=4, recompute="full"), 8 * L * 6 * 2 * 3 * ACTIVATION),
        (training(pipeline=4), 8 * 2 * 3 * ACTIVATION),
        (training(pipeline=4, interleave=2), 8 * 2 * 7 * ACTIVATION),
        (training(data=4), 2 * 3 * L * WEIGHTS),
        (training(data=4, bucket="7MB", overlap=False), 2 * 3 * L * WEIGHTS),
        (training(data=4, zero=1, bucket="7MB"), 2 * 3 * L * WEIGHTS),
        (training(data=4, zero=2), (2 + 1) * 3 * L * WEIGHTS),
        (training(data=4, zero=3), 2 * 3 * 3 * L * WEIGHTS),
        *((training(model={"experts": 8, "top_k": 2, "imbalance": skew}, expert=4),
           8 * L * 4 * 2 * ACTIVATION * 3 / 4 + 2 * 3 * L * WEIGHTS / 3) for skew in (1, 2.5)),
    ],
)  # fmt: skip
def test_traffic_equals_the_closed_form(simulate, step, sent_bytes):
    result = simulate(system(4, gpu=GPU), step)
    assert delivers_all(result)
    assert result.summary()["payload_bytes_sent"] == sent_bytes


@pytest.mark.parametrize(
    ("stages", "chunks", "microbatches"), [(4, 1, 1), (4, 1, 7), (4, 2, 4), (2, 4, 6), (4, 2, 12)]
)
def test_the_bubble_with_free_communication(simulate, stages, chunks, microbatches):
    free = system(stages, link={"bandwidth": "1000000TB/s", "latency": "1ps"}, gpu=GPU)
    (step,) = simulate(free, training(microbatches, pipeline=stages, interleave=chunks)).summary()[
        "training"
    ]
    assert step["bubble"] == pytest.approx((stages - 1) / (chunks * microbatches), rel=1e-6)


def test_utilisation_counts_the_models_flops_and_not_those_done_again(simulate):
    gpu = {"flops": "1TFLOP/s", "efficiency": {"gemm": 1}}
    steps = [
        simulate(system(1, gpu=gpu), training(recompute=r)).summary()["training"][0]
        for r in ("none", "full")
    ]
    assert [step["mfu"] for step in steps] == pytest.approx([1, 3 / 4])
    assert steps[0]["time_us"] == pytest.approx(8 * L * 3 * (24 * S * H * H + 4 * S * S * H) / 1e6)


def test_overlap_hides_gradients_and_uneven_routing_shows(simulate):
    def exposed(step, kind):
        return simulate(system(4, gpu=GPU), step).summary()["training"][0]["exposed_us"][kind]

    assert exposed(training(data=4, overlap=False), "data") == pytest.approx(
        L * exposed(training(data=4), "data"), rel=0.02
    )
    even, uneven = (training(model={"experts": 4, "imbalance": skew}, expert=4) for skew in (1, 2))
    assert exposed(uneven, "expert") > 5 * exposed(even, "expert")


def test_decoding_is_bound_by_reading_the_weights(simulate):
    model = {"layers": L, "hidden": 4096, "heads": 32, "sequence": 16}
    gpu = {"flops": "100TFLOP/s", "memory": {"bandwidth": "100GB/s"}, "efficiency": {"memory": 1}}
    result = simulate(system(2, gpu=gpu), {"kind": "inference", "model": model, "tokens": 5})
    (step,) = result.summary()["inference"]
    assert step["token_us"] == pytest.approx(L * 12 * 4096**2 / 1e5, rel=0.01)
    assert result.summary()["payload_bytes_sent"] == (16 + 5) * L * 2 * 2 * 4096 * 2


@pytest.mark.parametrize("run", RUNS)
def test_megatron_step_times(simulate, run):
    config = megatron(*run[:-1])
    assert simulate(config["system"], *config["workload"]).time_us / 1e6 == pytest.approx(
        run[-1], rel=0.05
    )


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (
            training(tensor=2, data=4),
            "parallel: tensor x pipeline x data is 8, not the step's 4 GPUs",
        ),
        (training(batch=6, pipeline=4, interleave=2), "a multiple of 4 microbatches"),
        (training(tensor=4, zero=1), "parallel.zero: this has no effect"),
        (training(model={"heads": 2}, tensor=4), "4 does not divide 2 heads"),
        (training(model={"preset": "gpt175b"}), "did you mean gpt-175b?"),
    ],
)
def test_refusals(refusal, step, message):
    assert message in refusal(system(4, gpu=GPU), step)
