"""From a user's logs to a system file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from eidola_par.calibration.fit import Case, Fit
from eidola_par.calibration.logs import read_log
from eidola_par.calibration.timing import Benchmark
from eidola_par.config import presets
from eidola_par.config.document import Document
from eidola_par.errors import InputError
from eidola_par.results.destination import replacing


def calibrate(
    logs: Sequence[Path], system: str, output: Path, overrides: Mapping[str, Any], op: str | None,
    gpus: int | None,
) -> dict[str, Any]:  # fmt: skip
    if strays := [key for key in overrides if not key.lower().startswith("system.")]:
        raise InputError(f"--set {strays[0]}: a system file has only `system` keys")
    base = presets.tidied(Document({"system": {"preset": system}}, overrides))["system"]
    hardware = {
        key: value
        for key, value in overrides.items()
        if not key.lower().startswith("system.network")
    }
    with Document({}).locating():
        per_server = int(presets.expand(base, ("system",)).get("node", {}).get("gpus", 0))
    cases, notes = [], []
    for index, found in enumerate(found for log in logs for found in read_log(log, op, gpus)):
        own = overrides if found.gpus > per_server else hardware
        cases.append(
            Case(
                f"{index + 1}. {found.name}",
                Benchmark(found.op, system, found.gpus, found.launch, own),
                found.times_us,
            )
        )
        if found.per_host and found.per_host < min(found.gpus, per_server):
            notes.append(
                f"{found.name} has {found.per_host} GPUs a host, but is fitted as {per_server} a server."
            )

    with replacing(output, ".yaml") as draft:
        fit = Fit(cases)
        before = [case.errors(fit.predict(case)) for case in cases]
        fit.improve(cases)
        fitted = fit.sections(str(overrides.get("system.network.preset", "")))
        # In full, so that it stands whatever becomes of the preset, and holds for any GPU count.
        whole = presets.expand(fitted, ("system",), presets.expand(base, ("system",)))
        sources = " ".join(ascii(log.name) for log in logs)
        draft.write_text(
            f"# Calibrated on {sources}\n" + yaml.safe_dump({"system": whole}, sort_keys=False)
        )
    is_fitted = {
        u: u[0].key.split(".")[0] in fitted and u not in fit.undetermined for u in fit.values
    }
    return {
        "cases": [
            {"name": case.name, "op": case.benchmark.op, "gpus": case.benchmark.gpus,
             "launch": case.benchmark.launch, "sizes": len(case.scored),
             "outliers": len(case.times_us) - len(case.scored), "before": errors,
             "after": case.errors(fit.predict(case))}
            for case, errors in zip(cases, before, strict=True)
        ],
        "parameters": [
            {"key": u[0].key, "before": u[0].setting(fit.start[u]), "after": u[0].setting(value),
             "at_bound": min(value - u[0].least, u[0].most - value) < 1e-3}
            for u, value in fit.values.items() if is_fitted[u]
        ],
        "undetermined": sorted(
            {u[0].key for u in fit.values} - {u[0].key for u in fit.values if is_fitted[u]}
        ),
        "notes": notes,
    }  # fmt: skip
