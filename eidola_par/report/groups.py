"""How large systems are summed up: links by tier and server, and time in a few hundred bins."""

from typing import TYPE_CHECKING, Any

import numpy as np

from eidola_par.results.reader import Result

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_MOST_VALUES = 1 << 24


def node_kinds(result: Result) -> "Series":
    """Such as `gpu`, `leaf` or `server switch`."""
    nodes = result.nodes
    stems = nodes["name"].str.replace(r"^server\d+\.|\d+$", "", regex=True)
    in_server = (nodes["server"] >= 0) & (nodes["tier"] > 0)
    if stems.nunique() > 8:  # the user's own names say nothing of tiers
        stems = stems.where(nodes["tier"] == 0, "tier " + nodes["tier"].astype(str))
    return stems.where(~in_server, "server " + stems)


def link_tiers(result: Result) -> np.ndarray:
    """Such as `leaf -> spine`."""
    kinds, links = node_kinds(result).to_numpy(str), result.links
    return np.char.add(np.char.add(kinds[links["source"]], " -> "), kinds[links["target"]])


def link_servers(result: Result) -> np.ndarray:
    """The server at either end of each link, or -1."""
    servers, links = result.nodes["server"].to_numpy(), result.links
    return np.maximum(servers[links["source"]], servers[links["target"]])


def binned(
    result: Result,
    name: str,
    ids: Any = None,
    start: Any = 0,
    end: Any = None,
    most_bins: int = 240,
) -> "DataFrame":
    """A counter as its mean rate for each picosecond, in few enough bins to draw."""
    start_ps, end_ps = result.window_ps(start, end)
    series = len(result.links) if ids is None else max(1, np.size(ids))
    bins = max(1, min(most_bins, _MOST_VALUES // max(series, 1)))
    width_ps = result.interval_ps * -(-(end_ps - start_ps) // (result.interval_ps * bins))
    # A stored bin is spread over its whole width, even if the run ends within it.
    last_ps = end_ps if end is not None else end_ps + (start_ps - end_ps) % width_ps
    counter = result.counter(name, ids, start=start_ps, end=last_ps, interval=width_ps)
    edges_ps = np.r_[counter.index, end_ps]
    rates = counter.div(np.diff(edges_ps), axis=0)
    rates.attrs["edges_ps"] = edges_ps.tolist()
    return rates


def sample_of_gpus(result: Result, most: int) -> list[int]:
    """All GPUs that did anything or, if there are too many, the notable and an even spread."""
    busy = result.gpus.index[result.gpus.any(axis=1)]
    spread = busy[:: max(1, -(-len(busy) // most))]
    return sorted({*spread, *result.notable_gpus()})
