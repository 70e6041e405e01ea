"""A result as labelled tables. Column names carry their units."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from eidola_par.config.units import format_time, parse_time_ps
from eidola_par.errors import InputError, suggest
from eidola_par.results.file import ResultFile
from eidola_par.results.layout import COUNTERS
from eidola_par.results.ramps import bin_ramps
from eidola_par.workload.isa import Activity

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_VALUES = 1 << 28


def unit_of(name: str) -> str:
    units = {"bytes_per_s": "B/s", "byte_ns": "B ns", "_ps": "ps", "_fj": "fJ/bit", "bytes": "B"}
    return next((unit for ending, unit in units.items() if name.endswith(ending)), "1")


def _frame(rows: np.ndarray, index: str | None = None) -> "DataFrame":
    import pandas

    names = rows.dtype.names or ()
    texts = {n: np.char.decode(rows[n], "utf-8") for n in names if rows.dtype[n].kind == "S"}
    frame = pandas.DataFrame({n: texts.get(n, rows[n]) for n in names}).rename_axis(index)
    frame.attrs["units"] = {name: unit_of(name) for name in names if unit_of(name) != "1"}
    return frame


def _named(numbers: Any, name_of: Callable[[int], str]) -> Any:
    import pandas

    distinct, codes = np.unique(numbers, return_inverse=True)
    names = np.array([name_of(number) for number in distinct.tolist()], object)
    return pandas.Categorical(names)[codes]


class Result(ResultFile):
    def __repr__(self) -> str:
        return f"<Result {self.path}: {self.status} at {format_time(self.end_ps)}>"

    @property
    def time_us(self) -> float:
        return self.end_ps / 1e6

    @property
    def settings(self) -> dict[str, Any]:
        """The settings of the run, with presets expanded."""
        return self.run["settings"]

    @cached_property
    def nodes(self) -> "DataFrame":
        return _frame(self.records("topology/nodes"), "node")

    @cached_property
    def links(self) -> "DataFrame":
        """A row for each direction of each cable, with its totals."""
        links = _frame(self.records("topology/links"), "link")
        links = links.rename(columns={"payload_bytes": "packet_payload_bytes"})
        links.insert(0, "from", _named(links["source"], self.node_names.__getitem__))
        links.insert(1, "to", _named(links["target"], self.node_names.__getitem__))
        totals = _frame(self.records("totals/link"))
        links, units = links.join(totals), links.attrs["units"] | totals.attrs["units"]
        links.attrs["units"] = units
        return links.assign(
            utilisation=links["busy_ps"] / max(self.end_ps, 1),
            energy_j=8e-15 * links["wire_bytes"] * links["energy_fj"],
        )

    @cached_property
    def gpus(self) -> "DataFrame":
        """The totals of each GPU."""
        return _frame(self.records("totals/gpu"), "gpu")

    @cached_property
    def collectives(self) -> "DataFrame":
        """A row for each call. `time_ps` runs from the last GPU's entry to the last one's exit."""
        calls = _frame(self.records("collectives"), "call")
        done = calls["exits"] == calls["group_size"]
        return calls.assign(time_ps=(calls["last_exit_ps"] - calls["last_entry_ps"]).where(done))

    def spans(self, gpus: Any = None) -> "DataFrame":
        """What the lanes of some GPUs, or of all, did and when."""
        rows = self.keyed("spans", self._ids("gpu", gpus))
        kinds = len(self.activities)
        ops, steps = self.records("collectives")["op"], self.records("steps")["kind"]

        def name_of(code: int) -> str:
            label, activity = divmod(code, kinds)
            if activity in (Activity.COLLECTIVE, Activity.STEP):
                return (ops if activity == Activity.COLLECTIVE else steps)[label].decode()
            if activity == Activity.WAIT:
                return self.flag_name(label)
            named = activity == Activity.COMPUTE and label >= 0
            return self.labels[label] if named else self.activities[activity]

        return _frame(rows).assign(
            lane=_named(rows["lane"], self.labels.__getitem__),
            activity=_named(rows["activity"], self.activities.__getitem__),
            name=_named(rows["label"] * kinds + rows["activity"], name_of),
        )

    @cached_property
    def transfers(self) -> "DataFrame":
        """A row for each write, flow and read. One that never arrived has no arrival."""
        return self.transfers_of(None)

    def transfers_of(self, gpus: Any) -> "DataFrame":
        """The transfers that some GPUs issued."""
        ids = self._ids("gpu", gpus)
        sent = self.keyed("transfers", ids)
        arrivals = self.keyed("arrivals", np.where(sent["is_read"], sent["gpu"], sent["peer"]))
        arrivals = arrivals if ids is None else arrivals[np.isin(arrivals["issuer"], ids)]
        arrived = _frame(arrivals).drop(columns="gpu").rename(columns={"issuer": "gpu"})
        rows = _frame(sent).merge(arrived.astype({"arrived_ps": "Int64"}), how="left")
        rows["is_read"], rows["flag"] = rows["is_read"] > 0, _named(rows["flag"], self.flag_name)
        rows.insert(0, "from", rows["peer"].where(rows["is_read"], rows["gpu"]))
        rows.insert(1, "to", rows["gpu"].where(rows["is_read"], rows["peer"]))
        return rows.drop(columns=["gpu", "peer"])

    @cached_property
    def critical_path(self) -> "DataFrame":
        """The chain that set the end time; empty if the run did not finish or did not trace it."""
        return _frame(self.records("critical_path"))

    @cached_property
    def traffic(self) -> "DataFrame":
        """Payload bytes from each GPU (rows) to each; in large systems, by runs of GPUs."""
        import pandas

        firsts, rows = np.arange(0, self.gpu_count, self.gpus_a_row), self.records("traffic")
        matrix = np.zeros((len(firsts), len(firsts)), np.int64)
        matrix[rows["source"] // self.gpus_a_row, rows["target"] // self.gpus_a_row] = rows["bytes"]
        frame = pandas.DataFrame(
            matrix, pandas.Index(firsts, name="from"), pandas.Index(firsts, name="to")
        )
        frame.attrs["unit"] = "B"
        return frame

    def link_id(self, source: str, target: str) -> int:
        """The first link between two nodes, such as `link_id("gpu0", "switch0")`."""
        found = self.links.index[(self.links["from"] == source) & (self.links["to"] == target)]
        if not len(found):
            raise InputError(f"no link leads from {source} to {target}", self.path)
        return int(found[0])

    def counter(
        self, name: str, ids: Any = None, *, start: Any = 0, end: Any = None, interval: Any = None
    ) -> "DataFrame":
        """A counter over time: a row for each bin, and a column for each link or GPU.

        Times are picoseconds, or text like "5us"; `interval` may also be "1cycle".
        """
        import pandas

        kind = next((kind for kind, names in COUNTERS.items() if name in names), None)
        if kind is None:
            known = [known for names in COUNTERS.values() for known in names]
            raise InputError(f"unknown counter {name!r}; {suggest(name, known)}")
        ids = self._ids(kind, ids)
        ids = np.arange(self.length(f"totals/{kind}")) if ids is None else np.unique(ids)
        ramps = self.keyed(f"counters/{kind}/{name}", ids)
        width_ps = self.interval_ps if interval is None else self._time_ps(interval)
        if width_ps < self.interval_ps:
            stored = format_time(self.interval_ps)
            raise InputError(f"counters were kept every {stored}; see output.interval", self.path)
        start_ps = self._time_ps(start)
        last_ps = max(self.end_ps, int(ramps["end_ps"].max(initial=0)))
        stored_end_ps = -(-max(last_ps, self.end_ps + 1) // self.interval_ps) * self.interval_ps
        end_ps = stored_end_ps if end is None else self._time_ps(end)
        bins = max(0, -(-(end_ps - start_ps) // width_ps))
        if bins * len(ids) > MOST_VALUES:
            raise InputError(f"{bins * len(ids):,} values are too many; ask for fewer", self.path)
        edges_ps = np.minimum(start_ps + width_ps * np.arange(bins + 1), max(start_ps, end_ps))
        values = bin_ramps(ramps, np.searchsorted(ids, ramps["id"]), len(ids), edges_ps)
        times = pandas.Index(edges_ps[:-1], name="start_ps")
        frame = pandas.DataFrame(values.T, times, pandas.Index(ids, name=kind))
        frame.attrs.update(unit=unit_of(name), interval_ps=width_ps)
        return frame

    def window_ps(self, start: Any = 0, end: Any = None) -> tuple[int, int]:
        start_ps = self._time_ps(start)
        return start_ps, max(start_ps + 1, self.end_ps if end is None else self._time_ps(end))

    def notable_gpus(self, most: int = 8) -> list[int]:
        """All GPUs if there are few; else those longest on the critical path, computing or waiting."""
        busy, path = self.gpus[self.gpus.any(axis=1)], self.critical_path
        on_path_ps = (path["end_ps"] - path["start_ps"]).groupby(path["gpu"]).sum()
        times_ps = (on_path_ps, busy["compute_ps"], busy["wait_ps"])
        chosen = [gpu for own in times_ps for gpu in own[own > 0].nlargest(most // 3).index]
        return sorted(list(dict.fromkeys([*chosen, *busy.index[:most]]))[:most])

    def _ids(self, kind: str, ids: Any) -> np.ndarray | None:
        if ids is None:
            return None
        ids, count = np.atleast_1d(ids).astype(np.int64), self.length(f"totals/{kind}")
        if ((ids < 0) | (ids >= count)).any():
            raise InputError(f"{kind} numbers run from 0 to {count - 1}", self.path)
        return ids

    def _time_ps(self, time: Any) -> int:
        if not isinstance(time, str):
            return int(time)
        try:
            return self.cycle_ps if time == "1cycle" else parse_time_ps(time)
        except ValueError as error:
            raise InputError(str(error)) from None
