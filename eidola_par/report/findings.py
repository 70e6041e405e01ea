"""Why a run took as long as it did, in figures and in plain words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eidola_par.config.units import format_rate, format_time
from eidola_par.results.file import ResultFile
from eidola_par.results.layout import PARTS

GPU_PARTS = ("host", "compute", "synchronisation")
LINK_PARTS = ("serialisation", "propagation", "queueing")

_MOST_NAMED = 5
_NOTABLE_SHARE = 0.02  # of the run
_OUTLIER = 1.1  # times the median


@dataclass
class Blame:
    """Picoseconds of the critical path: in all, and by GPU or by link, for each part."""

    total_ps: dict[str, int]
    by_owner_ps: dict[str, np.ndarray]

    @classmethod
    def of(cls, result: ResultFile) -> "Blame | None":
        path = result.records("critical_path")
        if not len(path):
            return None
        by_owner_ps = {}
        for part in PARTS:
            column = "gpu" if part in GPU_PARTS else "slowest_link"
            owners = path["busiest_link" if part == "queueing" else column]
            count = result.gpu_count if part in GPU_PARTS else result.length("totals/link")
            by_owner_ps[part] = np.zeros(count, np.int64)
            np.add.at(by_owner_ps[part], owners[owners >= 0], path[f"{part}_ps"][owners >= 0])
        return cls({part: int(path[f"{part}_ps"].sum()) for part in PARTS}, by_owner_ps)

    def owners_ps(self, *parts: str) -> np.ndarray:
        return np.sum([self.by_owner_ps[part] for part in parts], axis=0)


def largest(values: np.ndarray, most: int = _MOST_NAMED) -> list[int]:
    return [
        index for index in np.argsort(-values, kind="stable")[:most].tolist() if values[index] > 0
    ]


def path_summary(result: ResultFile) -> dict[str, Any] | None:
    if not (blame := Blame.of(result)):
        return None

    def parts_us(owner: int, parts: tuple[str, ...]) -> dict[str, float]:
        return {f"{part}_us": int(blame.by_owner_ps[part][owner]) / 1e6 for part in parts}

    return {
        **{f"{part}_us": blame.total_ps[part] / 1e6 for part in PARTS},
        "gpus": [{"gpu": g} | parts_us(g, GPU_PARTS) for g in largest(blame.owners_ps(*GPU_PARTS))],
        "links": [
            result.link_ends(link) | parts_us(link, LINK_PARTS)
            for link in largest(blame.owners_ps(*LINK_PARTS))
        ],
    }


def findings(result: ResultFile) -> list[str]:
    """The most telling sentence first."""
    if result.status != "complete" or not result.end_ps:
        return []
    if not (blame := Blame.of(result)):
        return _from_totals(result)
    story = _Story(result, blame)
    return [
        line
        for line in (story.straggler(), story.bound(), story.slow_link(), story.network_gain())
        if line
    ]


def _from_totals(result: ResultFile) -> list[str]:
    lines = []
    compute_ps = result.records("totals/gpu")["compute_ps"]
    busy_ps = result.records("totals/link")["busy_ps"]
    for link in largest(busy_ps, 1):
        share = busy_ps[link] / result.end_ps
        lines.append(
            f"The busiest link is {result.link_name(link)}, in use {share:.0%} of the time."
        )
    for gpu in largest(compute_ps, 1):
        ratio = compute_ps[gpu] / np.median(compute_ps[compute_ps > 0])
        lines.append(
            f"{result.gpu_name(gpu)} computed longest: {format_time(compute_ps[gpu])}, "
            f"{ratio:.2f}x the median."
        )
    return lines


class _Story:
    def __init__(self, result: ResultFile, blame: Blame) -> None:
        self.result, self.blame = result, blame
        self.network_ps = sum(blame.total_ps[part] for part in LINK_PARTS)

    def _share(self, time_ps: float) -> str:
        return f"{format_time(time_ps)} ({time_ps / self.result.end_ps:.0%})"

    def straggler(self) -> str | None:
        """A GPU on the path that computed much longer than most."""
        totals_ps = self.result.records("totals/gpu")["compute_ps"]
        for gpu in largest(self.blame.by_owner_ps["compute"], 1):
            if gpu >= (gpus := self.result.gpu_count - self.result.hosts):
                break
            others_ps = np.delete(totals_ps[:gpus], gpu)
            usual_ps = np.median(others_ps[others_ps > 0]) if others_ps.any() else totals_ps[gpu]
            extra_ps = min(totals_ps[gpu] - usual_ps, self.blame.by_owner_ps["compute"][gpu])
            if totals_ps[gpu] > _OUTLIER * usual_ps and extra_ps > 0.001 * self.result.end_ps:
                return (
                    f"GPU {gpu} holds the others back: it computes {totals_ps[gpu] / usual_ps:.2f}x "
                    f"as long as the median GPU, which costs up to {self._share(extra_ps)}."
                )
        return None

    def bound(self) -> str:
        times_ps = {part: self.blame.total_ps[part] for part in GPU_PARTS} | {"": self.network_ps}
        part = max(times_ps, key=times_ps.__getitem__)
        if part:
            subject = {
                "host": "host stalls (launches, and start times that the input sets)",
                "compute": "compute",
                "synchronisation": "synchronisation (launch overheads, polling and waking)",
            }[part]
            where = self._where(self.blame.by_owner_ps[part], self.result.gpu_name, "GPUs")
            return f"The run is bound by {subject}: {self._share(times_ps[part])}{where}."
        part = max(LINK_PARTS, key=self.blame.total_ps.__getitem__)
        causes = {"serialisation": "bandwidth", "propagation": "latency", "queueing": "congestion"}
        owners_ps = self.blame.owners_ps(*LINK_PARTS)
        where = self._where(owners_ps, lambda link: f"link {self.result.link_name(link)}", "links")
        share = self._share(self.network_ps)
        return f"The run is bound by the network, mostly by its {causes[part]}: {share}{where}."

    def _where(self, owners_ps: np.ndarray, name_of: Any, plural: str) -> str:
        for owner in largest(owners_ps, 1):
            share, count = owners_ps[owner] / owners_ps.sum(), np.count_nonzero(owners_ps)
            if count == 1:
                return f", all on {name_of(owner)}"
            if share >= 0.3:
                return f", {share:.0%} of that on {name_of(owner)}"
            return f", spread over {count:,} {plural}"
        return ""

    def slow_link(self) -> str | None:
        """A link on the path that is slower than those between the same kinds of node."""
        links, nodes = (self.result.records(f"topology/{name}") for name in ("links", "nodes"))
        kinds = 2 * nodes["tier"] + (nodes["server"] >= 0)
        source, target = kinds[links["source"]], kinds[links["target"]]
        owners_ps = self.blame.owners_ps(*LINK_PARTS)
        for link in largest(owners_ps):
            alike = (source == source[link]) & (target == target[link])
            rate, usual = links["bytes_per_s"][link], np.median(links["bytes_per_s"][alike])
            if _OUTLIER * rate < usual and owners_ps[link] > _NOTABLE_SHARE * self.result.end_ps:
                return (
                    f"Link {self.result.link_name(link)} runs at {format_rate(rate)}, {rate / usual:.0%} "
                    f"of the rate of links like it, and takes {self._share(owners_ps[link])}."
                )
        return None

    def network_gain(self) -> str | None:
        share = self.network_ps / self.result.end_ps
        if share >= 0.5 or not self.result.length("traffic"):
            return None
        gain = "under 1%" if share < 0.01 else f"at most {np.ceil(share * 100):.0f}%"
        return f"A faster network would gain {gain}."
