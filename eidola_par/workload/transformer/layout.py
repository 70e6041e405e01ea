"""Which GPU does what in a training step, and in which order."""

import numpy as np

from eidola_par.config.steps import TrainingStep
from eidola_par.errors import SettingError

_MOST_TURNS = 1 << 24


class Layout:
    """As in Megatron-LM, GPUs count through tensor, then data, then pipeline parallelism."""

    def __init__(self, step: TrainingStep, gpus: np.ndarray) -> None:
        parallel, model = step.parallel, step.model
        tensor, stages, self.chunks = parallel.tensor, parallel.pipeline, parallel.interleave
        data = parallel.data or max(1, len(gpus) // (tensor * stages))
        self.stages, self.data, self.layers = stages, data, model.layers // (stages * self.chunks)
        self.microbatches = step.batch // (data * step.microbatch)
        self._check(step, len(gpus))
        self.grid = gpus.reshape(stages, data // parallel.expert, parallel.expert, tensor)

    def _check(self, step: TrainingStep, gpus: int) -> None:
        parallel, stages, data = step.parallel, self.stages, self.data

        def require(holds: bool, cause: str, *key: str) -> None:
            if not holds:
                raise SettingError(cause, *key)

        product, expert = parallel.tensor * stages * data, parallel.expert
        require(
            product == gpus,
            f"tensor x pipeline x data is {product}, not the step's {gpus} GPUs",
            "parallel",
        )
        require(
            step.model.layers % (stages * self.chunks) == 0,
            "pipeline x interleave must divide the layers",
            "parallel",
        )
        require(
            step.batch % (data * step.microbatch) == 0,
            "data x microbatch must divide this",
            "batch",
        )
        require(
            stages > 1 or self.chunks == 1,
            "this has no effect without a pipeline",
            "parallel",
            "interleave",
        )
        cause = f"interleaving needs a multiple of {stages} microbatches, not {self.microbatches}"
        require(self.chunks == 1 or self.microbatches % stages == 0, cause, "batch")
        cause = f"microbatches x pipeline x interleave is past the limit of {_MOST_TURNS:,}"
        require(self.microbatches * self.chunks * stages <= _MOST_TURNS, cause, "batch")
        cause = "this must divide both `data` and the model's experts"
        require(data % expert == step.model.experts % expert == 0, cause, "parallel", "expert")
        require(
            step.model.imbalance <= expert, "this is at most parallel.expert", "model", "imbalance"
        )
        cause = "this has no effect without tensor parallelism"
        require(parallel.tensor > 1 or not parallel.sequence, cause, "parallel", "sequence")
        for key, is_set in (
            ("zero", parallel.zero),
            ("overlap", not parallel.overlap),
            ("bucket", parallel.bucket_bytes > 1),
        ):
            require(
                data > 1 or not is_set,
                "this has no effect without data parallelism",
                "parallel",
                key,
            )

    def groups(self, *axes: int) -> np.ndarray:
        """A row for each group of GPUs that differ only along some axes of the grid."""
        size = int(np.prod([self.grid.shape[axis] for axis in axes]))
        return np.moveaxis(self.grid, axes, range(-len(axes), 0)).reshape(-1, size)

    def turns(self, stage: int) -> np.ndarray:
        """One forward, one backward: rows of whether it is backward, its chunk and its microbatch."""
        stages, chunks, total = self.stages, self.chunks, self.microbatches * self.chunks
        later = stages - stage - 1
        ahead = min(total, later if chunks == 1 else 2 * later + (chunks - 1) * stages)
        turn = np.arange(total)
        chunk, microbatch = (
            turn // stages % chunks,
            turn // (stages * chunks) * stages + turn % stages,
        )
        rows = np.r_[
            np.c_[0 * turn, chunk, microbatch], np.c_[0 * turn + 1, chunks - 1 - chunk, microbatch]
        ]
        return rows[np.argsort(np.r_[2 * turn, 2 * (turn + ahead) + 1])]
