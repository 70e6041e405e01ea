"""What a run says of its jobs, of its links' protocols and of what they could not deliver."""

from collections import Counter
from typing import Any

import numpy as np

from eidola_par.results.file import ResultFile

_MOST_LISTED = 100
_SUMMED = (
    "resent_bytes", "rate_cuts", "tlb_hits", "tlb_misses", "cache_hits", "cache_misses", "staged_bytes"
)  # fmt: skip


def jobs(result: ResultFile) -> list[dict[str, Any]]:
    def time_us(time_ps: int) -> float | None:
        return int(time_ps) / 1e6 if time_ps >= 0 else None

    rows, placed = [], result.records("job_gpus")
    for number, job in enumerate(result.records("jobs")):
        took_ps, alone_ps = (job[name] - job["start_ps"] for name in ("end_ps", "alone_end_ps"))
        is_known = job["end_ps"] >= 0 and job["alone_end_ps"] >= 0 and alone_ps > 0
        rows.append({
            "name": job["name"].decode(), "gpus": placed["gpu"][placed["job"] == number].tolist(),
            **{f"{name}_us": time_us(job[f"{name}_ps"]) for name in ("submitted", "start", "end")},
            "alone_us": time_us(alone_ps) if is_known else None,
            "slowdown": float(took_ps / alone_ps) if is_known else None,
        })  # fmt: skip
    return rows


def control(result: ResultFile) -> dict[str, Any]:
    links, gpus = result.records("totals/link"), result.records("totals/gpu")
    energy_fj = result.records("topology/links")["energy_fj"]
    return {
        "pause_us": int(links["pause_ps"].sum()) / 1e6,
        **{name: int(links[name].sum()) for name in ("marked_packets", "lost_packets")},
        **{name: int(gpus[name].sum()) for name in _SUMMED},
        **{f"{name}_us": int(gpus[f"{name}_ps"].sum()) / 1e6 for name in ("translation", "copy")},
        "energy_j": float(8e-15 * links["wire_bytes"] @ energy_fj) if energy_fj.any() else None,
    }


def stranded(result: ResultFile) -> dict[str, Any]:
    """The bytes with no way to their targets, the GPU most often at an end of them, and why."""
    rows, states = result.records("stranded"), result.records("topology/link_states")
    ends = Counter(np.r_[rows["gpu"], rows["peer"]].tolist())
    last = states[np.diff(states["link"], append=-1) != 0]
    dead = last[last["bytes_per_s"] == 0]
    links = result.records("topology/links")[dead["link"]]
    dead_ends = Counter(links["source"].tolist())
    return {
        "stranded_bytes": int(rows["bytes"].sum()),
        "stranded": [
            {"from": gpu, "to": peer, "bytes": size}
            for gpu, peer, size in rows[:_MOST_LISTED].tolist()
        ],
        "cut_off_gpu": max(ends, key=lambda gpu: (ends[gpu], dead_ends[gpu])) if ends else None,
        "dead_links": [
            result.link_ends(link) | {"since_us": from_ps / 1e6}
            for link, from_ps, _ in dead[links["source"] < links["target"]][:_MOST_LISTED].tolist()
        ],
    }
