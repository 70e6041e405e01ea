"""The `training` step: one iteration, as one routine that every GPU runs on its stage's turns."""

import numpy as np

from eidola_par.config.steps import TrainingStep
from eidola_par.workload.isa import NO_FLAG
from eidola_par.workload.program import Builder, lanes
from eidola_par.workload.routine import GPU, Operand, Register, load
from eidola_par.workload.transformer.calls import call, charged_to
from eidola_par.workload.transformer.gradients import Gradients
from eidola_par.workload.transformer.layout import Layout
from eidola_par.workload.transformer.roofline import Cost, Roofline

_TURN = ("is_backward", "microbatch", "awaited", "sent", "has_logits")


def training_step(builder: Builder, step: TrainingStep, gpus: np.ndarray) -> np.ndarray:
    return _Training(builder, step, gpus).lanes()


class _Training:
    def __init__(self, builder: Builder, step: TrainingStep, gpus: np.ndarray) -> None:
        self.builder, self.step, self.layout = builder, step, Layout(step, gpus)
        model, parallel, layout = step.model, step.parallel, self.layout
        self.roofline = roofline = Roofline(
            model, builder.settings.system.gpu, parallel.tensor, parallel.sequence
        )
        self.gradients, self.code = (
            Gradients(builder, step, layout, roofline),
            builder.routine(4, "training"),
        )
        self.tokens = step.microbatch * model.sequence
        self.activation_bytes = self.tokens * model.hidden * model.element_bytes
        self.shard_bytes = self.activation_bytes // roofline.residual_ways
        self.turns = layout.microbatches * layout.chunks  # in each direction

        # The first GPU of an expert group gets `imbalance` times its share, and the others the rest.
        rest = (parallel.expert - model.imbalance) / max(1, parallel.expert - 1)
        self.loads = np.r_[model.imbalance, np.full(parallel.expert - 1, rest)]
        self.attention = roofline.attention(step.microbatch, model.sequence, model.sequence)
        self.experts = [self._feed_forward(own) for own in self.loads.tolist()]
        layer_flops = self.attention.flops + self._feed_forward(1).flops
        flops = (
            self.turns * layout.layers * layer_flops
            + layout.microbatches * roofline.logits(self.tokens).flops / layout.stages
        )
        builder.account("ideal", round(3e12 * flops / roofline.peak_flops_per_s) * len(gpus))
        builder.account("stages", layout.stages)
        builder.account("turns", self.turns)

    def _feed_forward(self, load: float) -> Cost:
        model = self.step.model
        own = self.roofline.feed_forward(
            load * self.tokens * model.top_k, model.experts // self.step.parallel.expert
        )
        return own + self.roofline.residual(self.tokens)

    def lanes(self) -> np.ndarray:
        builder, code, layout, grid = self.builder, self.code, self.layout, self.layout.grid
        first, end, successor, predecessor = code.arguments
        runs = [code.let(0), code.let(0)]  # of layers, forward and backward
        self.gradients.start(code)
        with code.loop(first, end, len(_TURN)) as row:
            is_backward, microbatch, awaited, sent, has_logits = (
                load(row + n) for n in range(len(_TURN))
            )
            with code.when_less(NO_FLAG, awaited):
                code.depend(awaited, microbatch + 1)
            with charged_to(builder, code, "busy"):
                with code.when_less(is_backward, 1):
                    self._forward(runs, has_logits)
                with code.when_less(0, is_backward):
                    self._backward(runs, has_logits, microbatch)
            with code.when_less(NO_FLAG, sent):
                code.write(
                    successor + is_backward * (predecessor - successor), self.shard_bytes, sent
                )
        self.gradients.finish(code)

        flags = [
            [builder.private_flag(f"{name} of chunk {n}") for n in range(layout.chunks)]
            for name in ("activations", "gradients")
        ]
        started = []
        for stage, own in enumerate(grid.reshape(layout.stages, -1)):
            rows = self._turn_rows(stage, np.array(flags))
            address, peers = (
                builder.constants(rows),
                [grid[(stage + way) % layout.stages].ravel() for way in (1, -1)],
            )
            started.append(lanes(own, code, address, address + rows.size, *peers))
            builder.in_turn.append(np.c_[own, peers[0]])
            for way, peer in enumerate(peers):
                builder.expect(
                    own,
                    peer,
                    self.shard_bytes,
                    ((rows[:, 0] == way) & (rows[:, 3] != NO_FLAG)).sum(),
                )
        builder.overlaps |= layout.stages > 1 or layout.data > 1
        return np.concatenate(started)

    def _turn_rows(self, stage: int, flags: np.ndarray) -> np.ndarray:
        layout = self.layout
        is_backward, chunk, microbatch = layout.turns(stage).T
        place, last, way = (
            chunk * layout.stages + stage,
            layout.chunks * layout.stages - 1,
            1 - 2 * is_backward,
        )

        def flag_at(target: np.ndarray, other: np.ndarray) -> np.ndarray:
            own = flags[is_backward, target.clip(0, last) // layout.stages]
            return np.where((other >= 0) & (other <= last), own, NO_FLAG)

        return np.c_[
            is_backward,
            microbatch,
            flag_at(place, place - way),
            flag_at(place + way, place + way),
            place == last,
        ]

    def _forward(self, runs: list[Register], has_logits: Operand) -> None:
        with self.code.loop(0, self.layout.layers):
            self.gradients.before_layer(self.code, runs[0] + runs[1])
            self._forward_layer(runs[0], "")
            self.code.assign(runs[0], runs[0] + 1)
        self._compute(has_logits * self.roofline.logits(self.tokens).forward_ps, "logits")

    def _forward_layer(self, index: Operand, prefix: str) -> None:
        self._enter(index)
        self._compute(self.attention.forward_ps, f"{prefix}attention")
        self._leave(index)
        self._enter(index)
        self._through_experts(
            [own.forward_ps for own in self.experts], f"{prefix}feed-forward", index
        )
        self._leave(index)

    def _backward(self, runs: list[Register], has_logits: Operand, microbatch: Operand) -> None:
        step, code, index = self.step, self.code, runs[1]
        self._compute(has_logits * self.roofline.logits(self.tokens).backward_ps, "logits backward")
        with code.loop(0, self.layout.layers) as layer:
            self.gradients.before_layer(code, runs[0] + runs[1])
            if step.recompute == "full":
                self._forward_layer(index, "recomputed ")
            self._enter(index)
            self._through_experts(
                [own.backward_ps for own in self.experts], "feed-forward backward", index
            )
            self._leave(index)
            self._enter(index)
            scores = self.roofline.scores(step.microbatch, step.model.sequence, step.model.sequence)
            self._compute(
                self.attention.backward_ps + scores.forward_ps * (step.recompute == "selective"),
                "attention backward",
            )
            self._leave(index)
            self.gradients.after_backward(code, microbatch, layer)
            code.assign(index, index + 1)

    def _compute(self, time_ps: Operand, name: str) -> None:
        self.code.compute(time_ps, self.builder.label(name))

    def _enter(self, index: Operand) -> None:
        """A block whose weights are split over the tensor group."""
        if self.step.parallel.sequence:
            self._call("tensor", "all_gather", index)

    def _leave(self, index: Operand) -> None:
        self._call(
            "tensor", "reduce_scatter" if self.step.parallel.sequence else "all_reduce", index
        )

    def _through_experts(self, times_ps: list[int], name: str, index: Operand) -> None:
        if len(times_ps) == 1:
            return self._compute(times_ps[0], name)
        groups = self.layout.groups(2)
        parts = np.tile(
            self.loads * self.shard_bytes * self.step.model.top_k // len(times_ps),
            (len(times_ps), 1),
        )
        self._call("expert", "alltoall", index, parts.astype(int))
        self._compute(
            load(GPU + self.builder.by_gpu(groups.ravel(), np.resize(times_ps, groups.size))), name
        )
        self._call("expert", "alltoall", index, parts.astype(int).T)

    def _call(self, kind: str, op: str, index: Operand, parts: np.ndarray | None = None) -> None:
        """`parts` has an all-to-all's bytes from each member to each."""
        groups, size_bytes, sizes = self.layout.groups(3), self.activation_bytes, None
        if parts is not None:
            groups, size_bytes = self.layout.groups(2), int(parts.sum(axis=1).max())
            sizes = tuple(map(tuple, parts.tolist())) if np.ptp(parts) else None
        with charged_to(self.builder, self.code, kind):
            call(
                self.builder,
                self.code,
                groups,
                op,
                size_bytes,
                self.turns * self.layout.layers,
                index,
                sizes,
            )
