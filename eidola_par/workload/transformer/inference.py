"""The `inference` step: a prompt, and then one token after another, with tensor parallelism."""

import numpy as np

from eidola_par.config.steps import InferenceStep
from eidola_par.errors import SettingError
from eidola_par.workload.program import Builder, lanes
from eidola_par.workload.routine import Operand, load
from eidola_par.workload.transformer.calls import call, charged_to
from eidola_par.workload.transformer.roofline import Roofline


def inference_step(builder: Builder, step: InferenceStep, gpus: np.ndarray) -> np.ndarray:
    model, batch, tensor = step.model, step.batch, step.parallel.tensor or len(gpus)
    if len(gpus) % tensor:
        raise SettingError(
            f"this does not divide the step's {len(gpus)} GPUs", "parallel", "tensor"
        )
    if model.imbalance > 1:
        raise SettingError("this has an effect only with expert parallelism", "model", "imbalance")
    roofline, code = (
        Roofline(model, builder.settings.system.gpu, tensor),
        builder.routine(0, "inference"),
    )

    def forward(name: str, queries: int, attention_ps: Operand, turn: Operand, turns: int) -> None:
        tokens = batch * queries
        rest = roofline.feed_forward(tokens * model.top_k, model.experts) + roofline.residual(
            tokens
        )
        with code.loop(0, model.layers) as layer:
            for part, time_ps in (("attention", attention_ps), ("feed-forward", rest.forward_ps)):
                code.compute(time_ps, builder.label(f"{name} {part}"))
                size_bytes, index = (
                    tokens * model.hidden * model.element_bytes,
                    turn * model.layers + layer,
                )
                with charged_to(builder, code, "tensor"):
                    call(
                        builder,
                        code,
                        gpus.reshape(-1, tensor),
                        "all_reduce",
                        size_bytes,
                        turns * model.layers,
                        index,
                    )
        code.compute(roofline.logits(batch).forward_ps, builder.label("logits"))

    with charged_to(builder, code, "prefill"):
        forward(
            "prefill",
            model.sequence,
            roofline.attention(batch, model.sequence, model.sequence).forward_ps,
            0,
            1,
        )
    if step.tokens:
        keys = model.sequence + 1 + np.arange(step.tokens)
        times_ps = builder.constants(
            [roofline.attention(batch, 1, own).forward_ps for own in keys.tolist()]
        )
        with charged_to(builder, code, "decode"), code.loop(0, step.tokens) as token:
            forward("decode", 1, load(token + times_ps), token, step.tokens)
    builder.account("tokens", step.tokens)
    return lanes(gpus, code)
