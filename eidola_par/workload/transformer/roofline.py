"""The time that one GPU computes on the parts of a layer.

A kernel takes its FLOPs or its bytes, whichever is slower. Element-wise kernels are counted by the
times that they read or write an activation.
"""

from dataclasses import dataclass

from eidola_par.config.gpu import Gpu
from eidola_par.config.models import Model
from eidola_par.errors import SettingError

_SCORE_PASSES = 6.5  # written; through softmax and through dropout, with its mask; read
_RESIDUAL_PASSES = 5.5  # through a layer norm; through bias, dropout and the residual sum
_ACTIVATION_PASSES = 2
_BACKWARD_PASSES = 1.5  # for each forward one: it also reads what was saved
_OPTIMISER_BYTES = 38  # a parameter: Adam's 32-bit states and gradient, its norm and its reset


@dataclass
class Cost:
    flops: float = 0
    multiply_ps: float = 0
    elementwise_ps: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def forward_ps(self) -> int:
        return round(self.multiply_ps + self.elementwise_ps)

    @property
    def backward_ps(self) -> int:
        return round(2 * self.multiply_ps + _BACKWARD_PASSES * self.elementwise_ps)


class Roofline:
    def __init__(self, model: Model, gpu: Gpu, tensor: int, splits_sequence: bool = False) -> None:
        if not gpu.flops_per_s:
            raise SettingError("this needs to know how fast a GPU computes: set system.gpu.flops")
        if model.heads % tensor:
            raise SettingError(
                f"{tensor} does not divide {model.heads} heads", "parallel", "tensor"
            )
        self.model, self.tensor, self.residual_ways = (
            model,
            tensor,
            tensor if splits_sequence else 1,
        )
        self.peak_flops_per_s = gpu.peak_flops_per_s or gpu.flops_per_s
        self._flop_ps = 1e12 / (gpu.flops_per_s * gpu.efficiency.gemm)
        self._byte_ps = (
            1e12 / (gpu.memory.bytes_per_s * gpu.efficiency.memory) if gpu.memory.bytes_per_s else 0
        )
        self.inner = model.feed_forward or 4 * model.hidden
        self.kv_width = model.hidden // model.heads * (model.kv_heads or model.heads)
        # Parameters on one GPU, less biases and norms.
        self.attention_weights = 2 * model.hidden * (model.hidden + self.kv_width) // tensor
        self.expert_weights = (2 + model.gated) * model.hidden * self.inner // tensor

    def _multiply(self, flops: float, elements: float) -> Cost:
        return Cost(flops, max(flops * self._flop_ps, self._moving(elements).elementwise_ps))

    def _moving(self, elements: float) -> Cost:
        return Cost(elementwise_ps=elements * self.model.element_bytes * self._byte_ps)

    def residual(self, tokens: float) -> Cost:
        return self._moving(_RESIDUAL_PASSES * tokens * self.model.hidden / self.residual_ways)

    def scores(self, sequences: int, queries: int, keys: float) -> Cost:
        """The core of attention, which selective recomputation runs again."""
        model, pairs = self.model, sequences * queries * keys / self.tensor
        cost = self._multiply(
            4 * pairs * model.hidden, 2 * sequences * keys * self.kv_width / self.tensor
        )
        return cost + self._moving(
            _SCORE_PASSES * pairs * model.heads * (model.attention == "unfused")
        )

    def attention(self, sequences: int, queries: int, keys: float) -> Cost:
        tokens = sequences * queries
        projections = self._multiply(2 * tokens * self.attention_weights, self.attention_weights)
        return projections + self.scores(sequences, queries, keys) + self.residual(tokens)

    def feed_forward(self, tokens: float, experts: int) -> Cost:
        """Of tokens that each pass through one of this GPU's `experts`."""
        weights = self.expert_weights
        cost = self._multiply(2 * tokens * weights, min(experts, tokens) * weights)
        return cost + self._moving(
            (_ACTIVATION_PASSES + self.model.gated) * tokens * self.inner / self.tensor
        )

    def logits(self, tokens: int) -> Cost:
        weights = self.model.vocabulary * self.model.hidden / self.tensor
        return self._multiply(2 * tokens * weights, weights)

    def optimiser_ps(self, parameters: float) -> int:
        return round(parameters * _OPTIMISER_BYTES * self._byte_ps)
