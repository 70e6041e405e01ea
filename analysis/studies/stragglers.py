"""What jitter costs as GPUs multiply, and what asynchronous updates win back."""

import numpy as np

from analysis.studies.common import Study, show
from eidola_par.report.figures.style import new_figure

GPUS = [8, 32, 128, 512]
ITERATIONS = 100
UPDATES = {"synchronous": {}, "asynchronous": {"updates": "asynchronous", "staleness": 2}}


def experiment(gpus: int, updates: dict, iterations: int, gradients: str) -> dict:
    step = {
        "kind": "data_parallel",
        "iterations": iterations,
        "compute": "2ms",
        "gradients": gradients,
    }
    network = {"topology": {"kind": "switch"}, "link": {"bandwidth": "400Gb/s", "latency": "500ns"}}
    return {
        "system": {"gpus": gpus, "network": network},
        "workload": [step | updates],
        "variability": {"jitter": {"distribution": "pareto", "spread": 0.05}},
        "simulation": {"fidelity": "train"},
    }


def main() -> None:
    study = Study(__doc__)
    figure, (left, right) = new_figure(3.4, columns=2)
    rows = []
    for name, updates in UPDATES.items():
        quantiles_ms = []
        for gpus in GPUS:
            result = study.run(experiment(gpus, updates, ITERATIONS, "16MiB"))
            gaps_ms = np.diff(result.collectives["last_exit_ps"]) / 1e9
            quantiles_ms.append(np.percentile(gaps_ms, [50, 99]))
            use = result.links["utilisation"].mean()
            times = (f"{ms:.2f}" for ms in (gaps_ms.mean(), *quantiles_ms[-1]))
            rows.append([name, gpus, *times, f"{use:.1%}"])
        median, tail = np.transpose(quantiles_ms)
        (line,) = left.plot(GPUS, median, "o-", label=f"{name}, median")
        left.plot(GPUS, tail, "^--", color=line.get_color(), label=f"{name}, 99th percentile")
        result = study.run(experiment(128, updates, 5, "16MiB"))
        busy = result.counter("busy_ps").mean(axis=1) / result.interval_ps
        right.plot(busy.index / 1e9, 100 * busy, label=name)
    show(("updates", "GPUs", "mean ms", "median", "p99", "link use"), rows)
    left.set(xlabel="GPUs", ylabel="time between updates, ms", xscale="log", ylim=(0, None))
    left.set_xticks(GPUS, GPUS)
    left.minorticks_off()
    left.legend(frameon=False, fontsize=8, loc="lower right")
    right.set(xlabel="time, ms (128 GPUs)", ylabel="mean link use, %", ylim=(0, 100))
    right.legend(frameon=False, fontsize=8, ncols=2, loc="upper center")
    study.save(figure, "stragglers")


if __name__ == "__main__":
    main()
