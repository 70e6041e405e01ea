"""Summaries and estimates as text for a terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

from eidola_par.config.units import format_size, format_time

_MOST_COLLECTIVES = 12
_MOST_BLOCKED = 10
_MOST_POINTS = 40
_JOB_TIMES = ("submitted_us", "start_us", "end_us", "alone_us")
JOB_HEADER = ("job", "GPUs", "submitted", "start", "end", "takes alone", "slowdown")
_HEADLINES = {
    "complete": "Complete in",
    "deadlock": "DEADLOCK at",
    "time_limit": "UNFINISHED: reached the simulated-time limit of",
    "interrupted": "UNFINISHED: interrupted at",
}


def printable(text: str) -> str:
    """Names come from users' files, and must not act on a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)


def counted(count: int, noun: str, ending: str = "s") -> str:
    return f"{count:,} {noun}{'' if count == 1 else ending}"


def columns(header: Sequence[str], rows: Iterable[Sequence[Any]], left: int = 1) -> list[str]:
    """A table whose first `left` columns are aligned left and the others right."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = [str.ljust if index < left else str.rjust for index in range(len(header))]
    return [
        "  ".join(["", *(a(c, w) for a, c, w in zip(aligns, row, widths, strict=True))]).rstrip()
        for row in cells
    ]


def _time(time_us: float) -> str:
    return format_time(time_us * 1e6)


def _fidelity(figures: dict[str, Any]) -> str:
    if figures["fidelity"] == "packet":
        return "packet (exact)"
    return f"train (up to {counted(figures['train_packets'], 'packet')} each)"


def choice(row: dict[str, Any]) -> str:
    return " ".join(dict.fromkeys(filter(None, (row["algorithm"], row["protocol"]))))


def _beside(replayed_us: float, recorded_us: float | None) -> str:
    if not recorded_us:
        return ""
    return f"{_time(recorded_us)} ({replayed_us / recorded_us - 1:+.1%})"


def _stranded_text(summary: dict[str, Any]) -> list[str]:
    if not summary["stranded"]:
        return []
    first = summary["stranded"][0]
    return [
        f"  GPU {summary['cut_off_gpu']} is cut off: {format_size(summary['stranded_bytes'])} cannot "
        f"be delivered, such as from GPU {first['from']} to GPU {first['to']}.",
        *(
            f"  Link {link['from']} -> {link['to']} is down for good, since {_time(link['since_us'])}."
            for link in summary["dead_links"][:_MOST_BLOCKED]
        ),
    ]


def fabric_text(summary: dict[str, Any]) -> list[str]:
    """What flow and congestion control, the hosts and the links' energy came to, if anything."""
    parts = {
        "pause_us": f"links were paused for {_time(summary['pause_us'])} in all",
        "marked_packets": f"{counted(summary['marked_packets'], 'packet')} marked",
        "rate_cuts": counted(summary["rate_cuts"], "rate cut"),
        "lost_packets": f"{counted(summary['lost_packets'], 'packet')} lost",
        "resent_bytes": f"{format_size(summary['resent_bytes'])} resent",
        "staged_bytes": f"{format_size(summary['staged_bytes'])} staged in host memory",
        "copy_us": f"CPUs copied for {_time(summary['copy_us'])}",
        "tlb_misses": f"{summary['tlb_misses']:,} TLB misses to {summary['tlb_hits']:,} hits",
        "cache_misses": f"{summary['cache_misses']:,} cache misses to {summary['cache_hits']:,} hits",
        "energy_j": f"links used {summary['energy_j'] or 0:.4g} J",
    }
    said = [text for key, text in parts.items() if summary[key]]
    return [f"Fabric: {'; '.join(said)}."] * bool(said)


def transformer_text(summary: dict[str, Any]) -> list[str]:
    def exposed(step: dict[str, Any]) -> str:
        parts = [f"{kind} {_time(us)}" for kind, us in step["exposed_us"].items() if us]
        return f"exposed communication: {', '.join(parts) or 'none'}"

    return [
        f"Step {step['step']} (training): {_time(step['time_us'])}; {step['mfu']:.1%} of peak FLOP/s "
        f"on the model; pipeline bubble {step['bubble']:.1%}; {exposed(step)}."
        for step in summary["training"]
    ] + [
        f"Step {step['step']} (inference): prefill {_time(step['prefill_us'])}; "
        + (f"{_time(step['token_us'])} a token; " if step["token_us"] else "") + f"{exposed(step)}."
        for step in summary["inference"]
    ]  # fmt: skip


def job_rows(summary: dict[str, Any]) -> list[tuple[Any, ...]]:
    return [
        (job["name"], len(job["gpus"]) or "-",
         *("-" if job[key] is None else _time(job[key]) for key in _JOB_TIMES),
         f"{job['slowdown']:.2f}x" if job["slowdown"] else "-")
        for job in summary["jobs"]
    ]  # fmt: skip


def blocked_text(summary: dict[str, Any]) -> list[str]:
    lines = _stranded_text(summary) + [
        f"  GPU {row['gpu']} has more waiters than slots: {counted(row['spinning'], 'work-group')} "
        f"spin in them, so work-group {row['workgroup']} cannot start. A monitor "
        "(sync.mode) would free them."
        for row in summary["out_of_slots"][:3]
    ]
    for row in summary["blocked"][:_MOST_BLOCKED]:
        workgroup = "" if row["workgroup"] is None else f", work-group {row['workgroup']}"
        lines.append(
            f"  GPU {row['gpu']}, {row['lane']}{workgroup}: waits for {row['flag']!r} since "
            f"{_time(row['since_us'])}; has {row['has']} of {row['needs']}"
        )
    more = summary["blocked_lanes"] - _MOST_BLOCKED
    return lines + [f"  and {counted(more, 'more lane')}"] * (more > 0)


def headline(summary: dict[str, Any]) -> str:
    return (
        f"{_HEADLINES[summary['status']]} {_time(summary['time_us'])} of simulated time, on "
        f"{counted(summary['gpus'], 'GPU')}."
    )


def summary_text(summary: dict[str, Any]) -> str:
    lines = [headline(summary)]
    if summary["status"] == "deadlock":
        lines += blocked_text(summary)
    lines += summary["findings"]
    if path := summary["critical_path"]:
        from eidola_par.results.layout import PARTS  # commands start without NumPy

        parts = sorted(((path[f"{p}_us"], p) for p in PARTS if path[f"{p}_us"]), reverse=True)
        lines.append(f"Critical path: {', '.join(f'{part} {_time(us)}' for us, part in parts)}.")
    for trace in summary["traces"]:
        lines.append(
            f"Step {trace['step']} (trace): replayed {_time(trace['replayed_us'])}, recorded "
            f"{_beside(trace['replayed_us'], trace['recorded_us'])}."
        )
    lines += transformer_text(summary)
    sent, delivered = summary["payload_bytes_sent"], summary["payload_bytes_delivered"]
    lines.append(
        f"Sent {format_size(sent)}, {'all' if sent == delivered else format_size(delivered)} "
        f"delivered; {counted(summary['packet_hops'], 'packet-hop')}; "
        f"{counted(summary['flag_reads'], 'flag read')}"
        + (f", {counted(summary['data_reads'], 'data read')}." if summary["data_reads"] else ".")
    )
    lines += fabric_text(summary)
    if jobs := job_rows(summary):
        lines += ["", *columns(JOB_HEADER, jobs)]
    if calls := sorted(summary["collectives"], key=lambda row: -row["time_us"] * row["count"]):
        recorded = "recorded" if any(row["recorded_us"] for row in calls) else ""
        lines += ["", *columns(
            ("collective", "algorithm", "size", "GPUs", "calls", "median", recorded),
            ((row["op"], choice(row), format_size(row["bytes"]), row["group_size"],
              row["count"], _time(row["time_us"]), _beside(row["time_us"], row["recorded_us"]))
             for row in calls[:_MOST_COLLECTIVES]), left=2,
        )]  # fmt: skip
        if len(calls) > _MOST_COLLECTIVES:
            lines.append(f"  and {len(calls) - _MOST_COLLECTIVES} more; see --json")
    if links := summary["busiest_links"][:3]:
        lines += ["", *columns(
            ("busiest links", "busy", "payload"),
            ((f"{row['from']} -> {row['to']}", f"{row['utilisation']:.1%}",
              format_size(row["payload_bytes"])) for row in links),
        )]  # fmt: skip
    wall = summary["wall"]
    lines += ["", summary["calibration"]["text"], *(f"Note: {note}" for note in summary["notes"])]
    lines.append(
        f"Fidelity: {_fidelity(summary)}. On {counted(summary['ranks'], 'rank')}: set-up "
        f"{wall['setup_s'] + wall['compile_s']:.2f} s, simulation {wall['simulate_s']:.2f} s, "
        f"{summary['writer']} writer {wall['write_s']:.2f} s."
    )
    return printable("\n".join(lines))


def estimate_text(estimate: dict[str, Any]) -> str:
    rows = [
        (row["ranks"], _time(row["lookahead_us"]) if row["lookahead_us"] else "-",
         f"{row['imbalance']:.2f}", f"{row['cut_share']:.0%}", format_size(row["memory_bytes"]),
         f"{row['speed_up']:.2f}x")
        for row in estimate["scaling"]
    ]  # fmt: skip
    lines = [
        "The input is valid.",
        f"System:   {counted(estimate['gpus'], 'GPU')}, {counted(estimate['switches'], 'switch', 'es')}, "
        f"{counted(estimate['links'], 'one-way link')}",
        f"Workload: about {format_size(estimate['payload_bytes'])} in {estimate['packet_hops']:,} "
        f"packet-hops; {counted(estimate['collective_calls'], 'collective call')}",
        f"Cost:     about {estimate['events']:,} events and {estimate['simulate_s']:.2g} s on one "
        f"core; fidelity {_fidelity(estimate)}",
        "",
        *columns(
            ("ranks", "lookahead", "balance", "cut traffic", "memory a rank", "predicted speed-up"),
            rows,
            0,
        ),
        "",
        f"Of these, ask for {counted(estimate['advised_ranks'], 'rank')}. "
        "Balance is the busiest rank's work over the mean.",
        *(f"Note: {note}" for note in estimate["notes"]),
    ]
    return printable("\n".join(lines))


def sweep_text(table: Any, over_seeds: Any) -> str:
    """A sweep's table, or its percentiles if it has any, and what went wrong."""
    keys = list(table.columns[: table.columns.get_loc("status")])
    shown = table[[*keys, "status", "time_us"]] if over_seeds is None else over_seeds
    rows = [
        [f"{cell:.6g}" if isinstance(cell, float) else cell for cell in row]
        for row in shown.itertuples(index=False)
    ]
    lines = columns(list(shown.columns), rows[:_MOST_POINTS], left=0)
    lines += [f"  and {len(rows) - _MOST_POINTS} more"] * (len(rows) > _MOST_POINTS)
    unfinished = table[table["status"] != "complete"]
    if len(unfinished):
        lines.append(f"{len(unfinished)} of {counted(len(table), 'point')} did not complete:")
    for _, row in unfinished.head(_MOST_BLOCKED).iterrows():
        cause = row["error"] if row["status"] == "failed" else row["status"]
        lines.append(f"  {' '.join(f'{key}={row[key]}' for key in keys)}: {cause}")
    return printable("\n".join(lines))
