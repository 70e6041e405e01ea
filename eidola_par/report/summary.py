"""The figures that sum up a run."""

from collections import defaultdict
from statistics import median
from typing import Any

import numpy as np

from eidola_par.report import fabric
from eidola_par.report.findings import findings, path_summary
from eidola_par.report.transformer import transformer_steps
from eidola_par.results.file import ResultFile
from eidola_par.workload.isa import Activity

_BUSIEST_LINKS = 5
_MOST_BLOCKED = 100


def summarise(result: ResultFile) -> dict[str, Any]:
    gpus, links, run = result.records("totals/gpu"), result.records("totals/link"), result.run

    def total(*names: str) -> int:
        return sum(sum(gpus[name].tolist()) for name in names)

    return {
        "status": result.status,
        "time_us": result.end_ps / 1e6,
        "gpus": result.gpu_count - result.hosts,
        "ranks": int(run["ranks"]),
        "fidelity": result.fidelity,
        "train_packets": int(run["train_packets"]),
        "writer": run["writer"],
        "mpi": run["mpi"],
        "interval_us": result.interval_ps / 1e6,
        "payload_bytes_sent": total("written_bytes", "served_bytes"),
        "payload_bytes_delivered": total("received_bytes", "read_bytes"),
        "packet_hops": sum(links["packets"].tolist()),
        "events": int(run["events"]),
        "flag_reads": total("flag_reads"),
        "data_reads": total("data_reads"),
        "data_writes": total("data_writes"),
        "findings": findings(result),
        "critical_path": path_summary(result),
        "steps": _steps(result),
        "collectives": _collectives(result),
        "traces": _traces(result),
        **transformer_steps(result),
        "busiest_links": _busiest_links(result, links),
        **fabric.control(result),
        "jobs": fabric.jobs(result),
        **_blocked(result),
        **fabric.stranded(result),
        "calibration": run["calibration"],
        "notes": run["notes"],
        "wall": run["wall"],
    }


def _collectives(result: ResultFile) -> list[dict[str, Any]]:
    calls = result.records("collectives")
    calls = calls[calls["exits"] == calls["group_size"]]
    kinds = defaultdict(list)
    for index, kind in enumerate(calls[["op", "bytes", "group_size"]].tolist()):
        kinds[kind].append(index)
    rows = []
    for (op, size_bytes, group_size), indices in sorted(kinds.items()):
        own = calls[indices]
        recorded_ps = own["recorded_ps"][own["recorded_ps"] >= 0].tolist()
        rows.append({
            "op": op.decode(), "bytes": size_bytes, "group_size": group_size, "count": len(own),
            "algorithm": _names(own["algorithm"]), "protocol": _names(own["protocol"]),
            "time_us": median((own["last_exit_ps"] - own["last_entry_ps"]).tolist()) / 1e6,
            "recorded_us": median(recorded_ps) / 1e6 if recorded_ps else None,
        })  # fmt: skip
    return rows


def _names(column: np.ndarray) -> str:
    return "/".join(sorted({name.decode(errors="replace") for name in column.tolist()}))


def _steps(result: ResultFile) -> list[dict[str, Any]]:
    return [
        {
            "step": index, "kind": row["kind"].decode(), "stream": row["stream"].decode(),
            "start_us": int(row["first_entry_ps"]) / 1e6, "end_us": int(row["last_exit_ps"]) / 1e6,
        }
        for index, row in enumerate(result.records("steps"))
        if row["exits"]
    ]  # fmt: skip


def _traces(result: ResultFile) -> list[dict[str, Any]]:
    return [
        {
            "step": index,
            "replayed_us": int(row["last_exit_ps"] - row["first_entry_ps"]) / 1e6,
            "recorded_us": int(row["recorded_ps"]) / 1e6,
        }
        for index, row in enumerate(result.records("steps"))
        if row["recorded_ps"] >= 0 and result.status == "complete"
    ]


def _busiest_links(result: ResultFile, totals: np.ndarray) -> list[dict[str, Any]]:
    return [
        {
            **result.link_ends(link),
            # A run cut short may have committed packets past its end.
            "utilisation": min(1.0, int(totals["busy_ps"][link]) / max(result.end_ps, 1)),
            "payload_bytes": int(totals["payload_bytes"][link]),
        }
        for link in np.argsort(-totals["busy_ps"], kind="stable")[:_BUSIEST_LINKS]
        if totals["busy_ps"][link]
    ]


def _blocked(result: ResultFile) -> dict[str, Any]:
    rows = result.keyed("blocked")
    queued = rows["activity"] == Activity.DISPATCH
    waiting = rows[~queued]
    spinners = np.bincount(waiting["gpu"], waiting["holds_slot"], result.gpu_count).astype(int)
    return {
        "blocked_lanes": len(waiting),
        "blocked": [
            {
                "gpu": int(row["gpu"]), "lane": result.labels[row["lane"]],
                "workgroup": int(row["workgroup"]) if row["workgroup"] >= 0 else None,
                "flag": result.flag_name(int(row["flag"])), "has": int(row["has"]),
                "needs": int(row["needs"]), "since_us": int(row["since_ps"]) / 1e6,
            }
            for row in waiting[np.argsort(waiting["since_ps"], kind="stable")[:_MOST_BLOCKED]]
        ],
        "out_of_slots": [
            {"gpu": int(row["gpu"]), "spinning": int(spinners[row["gpu"]]),
             "workgroup": int(row["workgroup"])}
            for row in rows[queued][:_MOST_BLOCKED]
        ],
    }  # fmt: skip
