"""What the accounts of `training` and `inference` steps come to."""

from collections import Counter
from typing import Any

from eidola_par.results.file import ResultFile


def transformer_steps(result: ResultFile) -> dict[str, list[dict[str, Any]]]:
    found: dict[str, list[dict[str, Any]]] = {"training": [], "inference": []}
    accounts = result.records("accounts")
    for index, step in enumerate(result.records("steps")):
        if (kind := step["kind"].decode()) in found and result.status == "complete":
            own = accounts[accounts["step"] == index]
            totals = Counter(
                {name.decode(): total for name, total in own[["name", "total"]].tolist()}
            )
            mean_us = Counter(
                {name: total / int(step["exits"]) / 1e6 for name, total in totals.items()}
            )
            time_us = int(step["last_exit_ps"] - step["first_entry_ps"]) / 1e6
            figures = (
                _training(time_us, mean_us, totals)
                if kind == "training"
                else _inference(mean_us, totals)
            )
            found[kind].append({"step": index, "time_us": time_us, **figures})
    return found


def _training(time_us: float, mean_us: Any, totals: Counter[str]) -> dict[str, Any]:
    """A stage is `busy` with its turns; of that, weights that it waits for are `gathering`."""
    idle_us = max(0.0, time_us - mean_us["busy"] - mean_us["data"] - mean_us["optimiser"])
    idle_us *= totals["stages"] > 1
    least_idle_us = mean_us["busy"] * (totals["stages"] - 1) / totals["turns"]
    return {
        "mfu": mean_us["ideal"] / time_us,
        "bubble": idle_us / mean_us["busy"],
        "exposed_us": {
            "tensor": mean_us["tensor"],
            "pipeline": max(0.0, idle_us - least_idle_us),
            "data": mean_us["data"] + mean_us["gathering"],
            "expert": mean_us["expert"],
        },
    }


def _inference(mean_us: Any, totals: Counter[str]) -> dict[str, Any]:
    return {
        "prefill_us": mean_us["prefill"],
        "token_us": mean_us["decode"] / totals["tokens"] if totals["tokens"] else None,
        "exposed_us": {"tensor": mean_us["tensor"]},
    }
