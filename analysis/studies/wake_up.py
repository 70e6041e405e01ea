"""Spinning against a monitor, as the peers' writes come later and as pollers multiply."""

import numpy as np

import eidola_par
from analysis.studies.common import Study, show
from eidola_par.report.figures.style import new_figure

GEMV = {
    "system": {"preset": "mi300x-8", "gpus": 4},
    "workload": [{"kind": "kernel", "op": "gemv_all_reduce", "shape": {"m": 4096, "k": 8192}}],
}
WAITS = {
    "spin": {"mode": "spin"},
    "back-off": {"mode": "backoff"},
    "monitor": {"mode": "monitor", "wake_latency": "500ns"},
}
DELAYS_US = np.arange(0, 41, 5)
POLLERS = [1, 1000, 2000, 4000, 6000, 8000]


def sweep_delays(study: Study) -> dict:
    """GPU 0 alone, against the recorded writes of its peers."""
    profile = study.folder / "sent.csv"
    eidola_par.export(study.run(GEMV, {"output.detail": True}), "profile", profile)
    return {
        name: [
            study.run(GEMV, {
                "system.gpu.sync": sync,
                "isolate": {"gpus": [0], "path": profile, "delay": f"{delay_us}us"},
            }).gpus.loc[0]
            for delay_us in DELAYS_US
        ]
        for name, sync in WAITS.items()
    }  # fmt: skip


def load_time_us(study: Study, sync: dict, pollers: int) -> float:
    """One lane reads 256 MiB while work-groups wait for it to finish."""
    waiters = {"gpu": 0, "workgroups": pollers, "occupancy": 32, "ops": [{"wait": "done"}]}
    loader = {"gpu": 0, "ops": [{"load": "256MiB"}, {"write": {"to": "self", "flag": "done"}}]}
    step = {"kind": "program", "lanes": [waiters, loader]}
    spans = study.run(GEMV, {"workload": [step], "system.gpu.sync": sync}).spans(0)
    return spans[spans["name"] == "load"]["end_ps"].iloc[0] / 1e6


def main() -> None:
    study = Study(__doc__)
    figure, (left, right) = new_figure(3.4, columns=2)
    rows = []
    for name, totals in sweep_delays(study).items():
        reads = np.array([total["flag_reads"] for total in totals])
        data = {int(total["data_reads"]) for total in totals}
        loads_us = [load_time_us(study, WAITS[name], pollers) for pollers in POLLERS]
        fit = f"{np.corrcoef(DELAYS_US, reads)[0, 1] ** 2:.5f}" if np.ptp(reads) else "flat"
        rows.append(
            [name, reads[0], reads[-1], fit, data, f"{loads_us[0]:.1f}", f"{loads_us[-1]:.1f}"]
        )
        left.plot(DELAYS_US, reads, "o-", label=name)
        right.plot(POLLERS, loads_us, "o-", label=name)
    show(
        ("wait", "reads at 0", "at 40 us", "r^2", "data reads", "load us", f"with {POLLERS[-1]}"),
        rows,
    )
    print(f"The monitor cuts flag reads at 40 us by {1 - rows[2][2] / rows[0][2]:.1%}.")
    left.set(xlabel="delay of the peers' writes, us", ylabel="flag reads on GPU 0")
    right.set(xlabel="waiting work-groups", ylabel="time to read 256 MiB, us", ylim=(0, None))
    left.legend(frameon=False)
    study.save(figure, "wake-up")


if __name__ == "__main__":
    main()
