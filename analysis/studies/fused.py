"""Fused kernels against a kernel and then a collective; and work-groups under launch skew."""

import numpy as np

from analysis.studies.common import Study, show
from eidola_par.report.figures.style import GREY, new_figure
from eidola_par.report.figures.timeline import timeline

SERVER = {"preset": "mi300x-8", "gpus": 4}
TWO_NODES = {"preset": "mi300x-8", "gpus": 2, "node": {"gpus": 1}}
EMBEDDINGS = [
    {"batch": batch, "tables": tables, "dim": 256, "pooling": 70}
    for batch in (512, 2048)
    for tables in (64, 256)
]
# The published means are from Punniyamurthy et al., SC24, on other GPUs and shapes.
CASES = [
    ("GEMV + all-reduce", SERVER, "gemv_all_reduce", 0.13,
     [{"m": m, "k": k} for m in (8192, 32768) for k in (4096, 16384)]),
    ("GEMM + all-to-all", SERVER, "gemm_alltoall", 0.12,
     [{"m": m, "n": 4096, "k": k} for m in (4096, 16384) for k in (4096, 16384)]),
    ("embedding + all-to-all", SERVER, "embedding_alltoall", 0.20, EMBEDDINGS),
    ("the same, two nodes", TWO_NODES, "embedding_alltoall", 0.31, EMBEDDINGS),
]  # fmt: skip


def experiment(system: dict, op: str, shape: dict, **more) -> dict:
    return {"system": system, "workload": [{"kind": "kernel", "op": op, "shape": shape, **more}]}


def savings(study: Study, system: dict, op: str, shape: dict) -> list[float]:
    """With peer-bound tiles first, and in their natural order."""
    forms = ({"fused": False}, {}, {"peers_first": False})
    unfused, *fused = (study.run(experiment(system, op, shape, **form)).end_ps for form in forms)
    return [1 - time_ps / unfused for time_ps in fused]


def main() -> None:
    study = Study(__doc__)
    figure, axes = new_figure(3.2)
    rows = []
    for place, (name, system, op, published, shapes) in enumerate(CASES):
        first, natural = 100 * np.array([savings(study, system, op, shape) for shape in shapes]).T
        bars = axes.bar(
            place + np.array([-0.27, 0, 0.27]), [first.mean(), natural.mean(), 100 * published],
            0.25, color=["#0072B2", "#56B4E9", GREY],
        )  # fmt: skip
        axes.plot([place - 0.27] * len(first), first, "k.")
        rows.append([name, f"{first.mean():.0f}%", f"{first.min():.0f} to {first.max():.0f}%",
                     f"{natural.mean():.0f}%", f"{published:.0%}"])  # fmt: skip
    show(("time saved", "mean", "range", "natural order", "published"), rows)
    axes.set_xticks(range(len(CASES)), [case[0] for case in CASES])
    axes.set_ylabel("time saved by fusing, %")
    names = ["peer-bound tiles first (dots: each shape)", "natural order", "published mean"]
    figure.legend(bars, names, loc="outside upper center", ncols=3, frameon=False)
    study.save(figure, "fused")

    config = experiment(SERVER, "gemv_all_reduce", {"m": 16384, "k": 8192})
    skewed = study.run(
        config, {"seed": 2, "variability": {"skew": {"mean": "20us"}, "jitter": {"spread": 0.1}}}
    )
    for name, result in (("in step", study.run(config)), ("skewed", skewed)):
        spans = result.spans().query("lane == 'gemv_all_reduce'").groupby("gpu")
        times_us = (spans["end_ps"].max() - spans["start_ps"].min()) / 1e6
        print(f"Kernel time on each GPU, {name}: {times_us.round(1).tolist()} us")
    study.save(timeline(skewed), "work-groups")


if __name__ == "__main__":
    main()
