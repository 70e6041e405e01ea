"""The data-parallel side of a training step: lanes that reduce gradients and gather weights."""

import numpy as np

from eidola_par.config.steps import TrainingStep
from eidola_par.workload.program import Builder
from eidola_par.workload.routine import Operand, Routine
from eidola_par.workload.transformer.calls import call, charged_to
from eidola_par.workload.transformer.layout import Layout
from eidola_par.workload.transformer.roofline import Roofline


class Gradients:
    """Each method writes the part of the main lane that its name says."""

    def __init__(
        self, builder: Builder, step: TrainingStep, layout: Layout, roofline: Roofline
    ) -> None:
        self.builder, self.layout, self.roofline, self.parallel = (
            builder,
            layout,
            roofline,
            step.parallel,
        )
        model, self.element_bytes = step.model, step.model.element_bytes
        experts = roofline.expert_weights * model.experts // step.parallel.expert
        # A layer's weights on one GPU, by the groups that hold copies of them.
        self.weights: list[tuple[np.ndarray, int]] = (
            [(layout.groups(1, 2), roofline.attention_weights), (layout.groups(1), experts)]
            if step.parallel.expert > 1
            else [(layout.groups(1, 2), roofline.attention_weights + experts)]
        )
        fitting = step.parallel.bucket_bytes // (
            self.element_bytes * sum(n for _, n in self.weights)
        )
        self.bucket = max(
            n
            for n in range(1, layout.layers + 1)
            if n == 1 or (n <= fitting and layout.layers % n == 0)
        )
        self.buckets = layout.chunks * layout.layers // self.bucket
        self.reductions = self.buckets * (layout.microbatches if self.parallel.zero > 1 else 1)
        self.ready, self.reduced, self.gathered, self.used = (
            builder.private_flag(name)
            for name in ("gradients", "reductions", "weights", "used weights")
        )

    def _exchange(self, code: Routine, op: str, layers: int, count: int, index: Operand) -> None:
        for groups, weights in self.weights:
            call(
                self.builder, code, groups, op, layers * weights * self.element_bytes, count, index
            )

    def start(self, code: Routine) -> None:
        if self.layout.data == 1:
            return
        reducer = self.builder.routine(0, "gradients")
        with reducer.loop(0, self.reductions) as index:
            reducer.depend(self.ready, index + 1)
            op = "reduce_scatter" if self.parallel.zero else "all_reduce"
            self._exchange(reducer, op, self.bucket, self.reductions, index)
            reducer.signal(self.reduced)
        code.spawn(reducer.number)
        if self.parallel.zero == 3:
            gatherer, layout = self.builder.routine(0, "weights"), self.layout
            count = 2 * layout.microbatches * layout.chunks * layout.layers
            with gatherer.loop(0, count) as index:
                gatherer.depend(self.used, index + 1 - self.parallel.overlap)
                self._exchange(gatherer, "all_gather", 1, count, index)
                gatherer.signal(self.gathered)
            code.spawn(gatherer.number)

    def before_layer(self, code: Routine, layers_run: Operand) -> None:
        if self.parallel.zero == 3:
            with charged_to(self.builder, code, "gathering"):
                code.signal(self.used)
                code.depend(self.gathered, layers_run + 1)

    def after_backward(self, code: Routine, microbatch: Operand, layer: Operand) -> None:
        if self.layout.data > 1 and self.parallel.overlap:
            first = -1 if self.parallel.zero > 1 else self.layout.microbatches - 2
            with (
                code.when_less(first, microbatch),
                code.when_less(self.bucket - 2, layer % self.bucket),
            ):
                code.signal(self.ready)

    def finish(self, code: Routine) -> None:
        builder, layout, zero = self.builder, self.layout, self.parallel.zero
        if layout.data > 1:
            with code.loop(0, 0 if self.parallel.overlap else self.reductions):
                code.signal(self.ready)
            with charged_to(builder, code, "data"):
                code.depend(self.reduced, self.reductions)
        own = sum(weights / (groups.shape[1] if zero else 1) for groups, weights in self.weights)
        with charged_to(builder, code, "optimiser"):
            time_ps = self.roofline.optimiser_ps(own * layout.chunks * layout.layers)
            code.compute(time_ps, builder.label("optimiser"))
        if zero in (1, 2):
            with charged_to(builder, code, "data"), code.loop(0, self.buckets) as index:
                self._exchange(code, "all_gather", self.bucket, self.buckets, index)
