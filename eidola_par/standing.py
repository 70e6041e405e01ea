"""Whether a run's system was calibrated, and whether the run stays within what was measured."""

from typing import Any

from eidola_par.config.library import Measured
from eidola_par.config.units import format_size
from eidola_par.plan import Plan

_NOT_HARDWARE = ("preset", "gpus", "measured", "launched_by")


def standing(plan: Plan) -> dict[str, Any]:
    system, calls = plan.settings.system, plan.program.calls
    if not (system.library and system.library.measured):
        return {"calibrated": False, "beyond": [], "text": "This system is not calibrated."}
    measured: Measured = system.library.measured
    beyond = []
    written = plan.experiment.written["system"]
    if (
        "preset" in written
        and _changes_hardware(written)
        and not plan.experiment.wrote("system", "library", "measured")
    ):
        beyond.append("its hardware was changed")
    if system.network and plan.topology.nodes["server"].max() > 0:
        if not (across := system.network.transport.measured):
            beyond.append("its network was never measured")
        measured = across or measured
    if len(calls):
        if (gpus := calls["group_size"].max()) > measured.gpus:
            beyond.append(
                f"a collective has {gpus:,} GPUs, where at most {measured.gpus} were measured"
            )
        if (size_bytes := calls["bytes"].max()) > measured.size_bytes:
            beyond.append(
                f"one has {format_size(size_bytes)}, past {format_size(measured.size_bytes)}"
            )
        if others := sorted({op.decode() for op in set(calls["op"].tolist())} - set(measured.ops)):
            beyond.append(f"{' and '.join(others)} had no measurements")
    text = (
        "This system is calibrated"
        + f", but the run goes beyond that: {'; '.join(beyond)}" * bool(beyond)
    )
    return {"calibrated": True, "beyond": beyond, "text": text + "."}


def _changes_hardware(section: dict[str, Any]) -> bool:
    return any(
        _changes_hardware(value) if isinstance(value, dict) else True
        for key, value in section.items()
        if key not in _NOT_HARDWARE
    )
