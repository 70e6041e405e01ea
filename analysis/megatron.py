"""Megatron-LM's published step times (Korthikanti et al., arXiv 2205.05198, table 5), against ours.

python -m analysis.megatron        the errors, and the two efficiencies that fit best
"""

import numpy as np
from scipy.optimize import lsq_linear

from analysis.studies.common import Study, show

MOST_OF_MEMORY = 0.9  # no kernel sustains more of the rated bandwidth
# The model, pipeline, interleave, batch, microbatch, recomputation and seconds.
RUNS = [
    ("gpt-22b", 1, 1, 4, 4, "full", 1.42),
    ("gpt-22b", 1, 1, 4, 4, "selective", 1.10),
    ("gpt-175b", 8, 3, 64, 1, "full", 18.13),
    ("gpt-175b", 8, 3, 64, 1, "selective", 13.75),
]


def megatron(
    model: str, stages: int, chunks: int, batch: int, microbatch: int, recompute: str, data: int = 1
) -> dict:
    parallel = {
        "tensor": 8,
        "pipeline": stages,
        "interleave": chunks,
        "sequence": recompute == "selective",
    }
    step = {"kind": "training", "model": {"preset": model}, "parallel": parallel}
    step |= {"batch": batch, "microbatch": microbatch, "recompute": recompute}
    return {"system": {"preset": "dgx-a100", "gpus": 8 * stages * data}, "workload": [step]}


def main() -> None:
    study, published_s = Study(__doc__), np.array([run[-1] for run in RUNS])

    def ratios(**efficiency: float) -> np.ndarray:
        overrides = {"system.gpu.efficiency": efficiency, "output.critical_path": False}
        return (
            np.array([study.run(megatron(*run[:-1]), overrides).time_us for run in RUNS])
            / 1e6
            / published_s
        )

    rows = (
        [run[0], run[-2], run[-1], f"{own * run[-1]:.2f}", f"{own - 1:+.1%}"]
        for run, own in zip(RUNS, ratios(), strict=True)
    )
    show(("model", "recompute", "published, s", "ours", "error"), rows)
    # A step's time is nearly linear in the inverses.
    base = ratios(gemm=1, memory=1)
    slopes = np.c_[ratios(gemm=0.5, memory=1) - base, ratios(gemm=1, memory=0.5) - base]
    gemm, memory = 1 / (1 + lsq_linear(slopes, 1 - base, ([0, 1 / MOST_OF_MEMORY - 1], np.inf)).x)
    print(f"The best efficiencies are {gemm:.3f} for GEMMs and {memory:.3f} for memory.")


if __name__ == "__main__":
    main()
