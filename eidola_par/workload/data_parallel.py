"""The `data_parallel` step: iterations of compute, each followed by an update of the weights."""

import numpy as np

from eidola_par.config.steps import DataParallelStep
from eidola_par.workload.collectives.step import Collective
from eidola_par.workload.program import Builder, lanes


def data_parallel_step(builder: Builder, step: DataParallelStep, gpus: np.ndarray) -> np.ndarray:
    staleness = step.staleness
    if step.updates == "synchronous":
        step.refuse_if_given("on synchronous updates", "staleness")
        staleness = 0
    all_reduce = Collective.of(
        builder, "all_reduce", step.size_bytes, tuple(gpus.tolist()), step.algorithm
    )
    calls = all_reduce.prepare(step.iterations)
    computed, applied = builder.private_flag("gradients"), builder.private_flag("updates")

    worker = builder.routine(0, "iterations")
    with worker.loop(0, step.iterations) as iteration:
        worker.depend(applied, iteration - staleness)
        worker.compute(step.compute_ps, builder.label("iteration"))
        worker.signal(computed)

    updater = builder.routine(1, "updates")
    with updater.loop(0, step.iterations) as iteration:
        updater.depend(computed, iteration + 1)
        all_reduce.run(updater, calls, updater.arguments[0], iteration)
        updater.signal(applied)
    return np.concatenate([lanes(gpus, worker), lanes(gpus, updater, np.arange(len(gpus)))])
