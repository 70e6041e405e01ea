"""The cost of one detailed GPU among replaying eidolons, and of every GPU in detail."""

import eidola_par
from analysis.studies.common import Study, show
from eidola_par.report.figures.style import new_figure

GPUS = [4, 16, 64, 256]


def main() -> None:
    study = Study(__doc__)
    costs = {"one target": [], "all in detail": []}
    for gpus in GPUS:
        config = {
            "system": {"preset": "mi300x-8", "gpus": gpus},
            "workload": [
                {"kind": "kernel", "op": "gemv_all_reduce", "shape": {"m": 24576, "k": 8192}}
            ],
        }
        full = study.run(config)
        eidola_par.export(full, "profile", profile := study.folder / "sent.csv")
        alone = study.run(config, {"isolate": {"gpus": [0], "path": profile}})
        assert alone.gpus.loc[0].equals(full.gpus.loc[0])
        for name, result in zip(costs, (alone, full), strict=True):
            costs[name].append(eidola_par.summary(result))
    figure, axes = new_figure(3.0)
    rows = []
    for name, runs in costs.items():
        hops, loops_s = [r["packet_hops"] for r in runs], [r["wall"]["simulate_s"] for r in runs]
        axes.loglog(hops, loops_s, "o-", label=name)
        for run, count, loop_s in zip(runs, hops, loops_s, strict=True):
            whole_s = loop_s + run["wall"]["setup_s"] + run["wall"]["write_s"]
            rows.append([name, run["gpus"], f"{count:,}", f"{loop_s:.3f}", f"{whole_s:.2f}",
                         f"{loop_s / count * 1e9:.0f}", f"{whole_s / count * 1e9:.0f}"])  # fmt: skip
    show(("", "GPUs", "packet-hops", "loop s", "run s", "loop ns/hop", "run ns/hop"), rows)
    axes.set(xlabel="packet-hops (4, 16, 64 and 256 GPUs)", ylabel="event loop, s")
    axes.legend(frameon=False)
    study.save(figure, "eidolons")


if __name__ == "__main__":
    main()
