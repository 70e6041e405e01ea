"""Fits the presets to published measurements, and writes docs/validation.md.

python -m analysis.validation ../shared/measured/collectives.csv
"""

import csv
import sys
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import yaml

from eidola_par.calibration.fit import Case, Fit
from eidola_par.calibration.parameters import nested
from eidola_par.calibration.timing import Benchmark

ROOT = Path(__file__).parents[1]
PRESETS = ROOT / "eidola_par/presets"
NETWORKS = {
    "ib": "ib-ndr",
    "rdma": "ib-ndr",
    "efa": "efa",
    "hdr": "ib-hdr",
    "slingshot": "slingshot",
}
HEADING = "# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.\n"


@dataclass
class Outcome:
    case: Case
    fitted_us: dict[int, float]
    left_out_us: dict[int, float] | None


def read_cases(path: Path) -> dict[str, list[Case]]:
    """By system, for those that have a preset."""
    cases: dict[str, Case] = {}
    for row in csv.DictReader(path.read_text().splitlines()):
        name, note = row["case"], row["algorithm_note"]
        if (PRESETS / f"system/{row['system']}.yaml").exists() and name not in cases:
            launch = "single_thread" if "one thread" in note else "process"
            network = {}
            for mark in NETWORKS.keys() & name.split("-"):
                network["system.network.preset"] = NETWORKS[mark]
            benchmark = Benchmark(
                row["collective"], row["system"], int(row["gpus"]), launch, network
            )
            cases[name] = Case(name, benchmark, {})
        if name in cases:
            cases[name].times_us[int(row["bytes"])] = float(row["time_us"])
    systems: dict[str, list[Case]] = {}
    for case in cases.values():
        systems.setdefault(case.benchmark.system, []).append(case)
    return systems


def on_pcie(system: str) -> bool:
    return system.startswith("pcie")


def first_fit(cases: list[Case]) -> Fit:
    """From NCCL's own estimates."""
    library, transport = (
        yaml.safe_load((PRESETS / kind / "unmeasured.yaml").read_text())
        for kind in ("library", "transport")
    )
    fit = Fit(cases, {"library": library, "network": {"transport": transport}})
    fit.improve(cases)
    return fit


def typical(fits: list[Fit]) -> dict:
    """Each parameter's median over NCCL's estimate and the fits that determined it."""
    found = {parameter: [value] for (parameter, _), value in fits[0].start.items()}
    for fit in fits:
        for unknown in fit.values.keys() - fit.undetermined:
            found[unknown[0]].append(fit.values[unknown])
    return nested({parameter: float(np.median(values)) for parameter, values in found.items()})


def write_preset(name: str, settings: dict) -> None:
    text = yaml.safe_dump(settings, sort_keys=False, default_flow_style=None)
    (PRESETS / f"{name}.yaml").write_text(HEADING + text)


def fit_system(system: str, cases: list[Case], start: dict) -> list[Outcome]:
    fit = Fit(cases, start)
    fit.improve(cases)
    write_preset(f"library/{system}", fit.sections()["library"])
    for network in {n for case in cases for n in case.benchmark.overrides.values()}:
        write_preset(f"transport/{network}", fit.sections(network)["network"]["transport"])
    outcomes = [Outcome(case, fit.predict(case), None) for case in cases]
    for outcome in outcomes if len(cases) > 1 else []:
        fit.improve([case for case in cases if case is not outcome.case])
        outcome.left_out_us = fit.predict(outcome.case)
    print(f"Fitted {system}", flush=True)
    return outcomes


def table(predictions: list[tuple[Case, dict[int, float]]]) -> str:
    rows = [(case.name, case.errors(times_us)) for case, times_us in predictions]
    keys = ("large", "all", "worst")
    rows += [
        (name, {key: combine([errors[key] for _, errors in rows]) for key in keys})
        for name, combine in (("**mean**", np.mean), ("**worst**", np.max))
    ]
    lines = ["| Case | From 64 MiB | All sizes | Worst size |", "|---|--:|--:|--:|"]
    return "\n".join(
        lines
        + [f"| {name} | " + " | ".join(f"{e[k]:.1%}" for k in keys) + " |" for name, e in rows]
    )


def plot(outcomes: list[Outcome]) -> None:
    figure, panels = plt.subplots(-(-len(outcomes) // 4), 4, figsize=(13, 13), layout="constrained")
    for o, panel in zip(outcomes, panels.flat, strict=False):
        for sizes, style, label in (
            (o.case.scored, "ko", "measured"),
            (sorted(set(o.case.times_us) - set(o.case.scored)), "kx", "not scored"),
        ):
            panel.loglog(sizes, [o.case.times_us[s] for s in sizes], style, ms=4, label=label)
        for times_us, style, label in (
            (o.fitted_us, "C0-", "fitted"),
            (o.left_out_us, "C1--", "left out"),
        ):
            if times_us:
                panel.loglog(list(times_us), list(times_us.values()), style, label=label)
        panel.set(title=o.case.name, xlabel="size (B)", ylabel="time (us)")
    for panel in panels.flat[len(outcomes) :]:
        panel.set_visible(False)
    panels.flat[0].legend()
    figure.savefig(ROOT / "docs/figures/validation.png", dpi=80)


def main(path: Path) -> None:
    systems, outcomes = read_cases(path), []
    firsts = {system: first_fit(cases) for system, cases in systems.items() if not on_pcie(system)}
    write_preset("transport/typical", typical(list(firsts.values()))["network"]["transport"])
    for system, cases in systems.items():
        # Only other machines set the start, so it knows nothing of a case that is left out.
        others = [fit for name, fit in firsts.items() if name != system]
        outcomes += fit_system(system, cases, typical(others))
    plot(outcomes)
    pcie, linked = (
        [o for o in outcomes if on_pcie(o.case.benchmark.system) == own] for own in (True, False)
    )
    tables = {
        "fitted": [(o.case, o.fitted_us) for o in linked],
        "predicted": [(o.case, o.left_out_us) for o in linked if o.left_out_us],
        "pcie_fitted": [(o.case, o.fitted_us) for o in pcie],
        "pcie_predicted": [(o.case, o.left_out_us) for o in pcie if o.left_out_us],
    }
    template = Path(__file__).with_name("validation_page.md").read_text()
    page = template.format(**{name: table(rows) for name, rows in tables.items()})
    (ROOT / "docs/validation.md").write_text(page)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
