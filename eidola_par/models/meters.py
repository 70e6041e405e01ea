"""Counters over time, and the logs that Python empties into the result.

With the automatic interval, charges go to a fixed number of bins that merge in pairs as the run
grows. With a set one they are logged as ramps, joined wherever that changes no bin.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.machine import prefetch, quotient, seldom
from eidola_par.engine.pools import MARGIN
from eidola_par.engine.state import Column, Record, State, words
from eidola_par.models.resolution import FINEST_INTERVAL_PS
from eidola_par.results import ramps
from eidola_par.results.layout import GpuControl, GpuCounter, LinkControl, LinkCounter

PER_LINK, PER_GPU = len(LinkCounter), len(GpuCounter)
# These follow all the others, and only with a connected fabric or a host.
CONTROLS_PER_LINK, CONTROLS_PER_GPU = len(LinkControl), len(GpuControl)

_EXACT_IN_FLOAT = 2.0**53

METERING = words("meters", "bins", "doublings", "horizon_ps", "fixed_ps")
OPEN_RAMP = words("start_ps", "end_ps", "amount", "piece_amount", "piece_ps")


class Log(IntEnum):
    SPANS = 0
    TRANSFERS = 1
    ARRIVALS = 2
    RAMPS = 3
    CAUSES = 4


_accrued = inlined(ramps.accrued)


def blocks(
    links: np.ndarray, gpus: np.ndarray, has_controls: bool
) -> list[tuple[str, Any, np.ndarray]]:
    """The meters in order: a kind of owner, its counters, and the owners."""
    usual = [("link", LinkCounter, links), ("gpu", GpuCounter, gpus)]
    return [*usual, *[("link", LinkControl, links), ("gpu", GpuControl, gpus)] * has_controls]


@inlined
def log_row(s: State, log: int, rows: Column) -> Record:
    count = s.log_counts[log]
    s.log_counts[log] = count + 1
    if count + MARGIN > len(rows):
        seldom()
        s.control["paused"] = 1
    return rows[count]


@inlined
def charge_link(s: State, port: int, counter: int, start_ps: int, end_ps: int, amount: int) -> None:
    _charge(s, port * PER_LINK + counter, start_ps, end_ps, amount)


@inlined
def charge_gpu(s: State, gpu: int, counter: int, start_ps: int, end_ps: int, amount: int) -> None:
    _charge(s, len(s.ports) * PER_LINK + gpu * PER_GPU + counter, start_ps, end_ps, amount)


@compiled
def charge_link_control(
    s: State, port: int, counter: int, start_ps: int, end_ps: int, amount: int
) -> None:
    first = len(s.ports) * PER_LINK + len(s.gpus) * PER_GPU
    _charge(s, first + port * CONTROLS_PER_LINK + counter, start_ps, end_ps, amount)


@inlined
def charge_gpu_control(
    s: State, gpu: int, counter: int, start_ps: int, end_ps: int, amount: int
) -> None:
    charge_link_control(s, len(s.ports), gpu * CONTROLS_PER_GPU + counter, start_ps, end_ps, amount)


@inlined
def charge_packet(s: State, port: int, start_ps: int, end_ps: int, payload_bytes: int) -> None:
    first, fits = _bin_of(s, start_ps, end_ps)
    if fits:
        s.bins[first + port * PER_LINK + LinkCounter.PAYLOAD_BYTES] += payload_bytes
        s.bins[first + port * PER_LINK + LinkCounter.BUSY_PS] += end_ps - start_ps
    else:
        seldom()
        charge_link(s, port, LinkCounter.PAYLOAD_BYTES, start_ps, end_ps, payload_bytes)
        charge_link(s, port, LinkCounter.BUSY_PS, start_ps, end_ps, end_ps - start_ps)


@inlined
def _bin_of(s: State, start_ps: int, end_ps: int) -> tuple[int, bool]:
    """Where the bins of a start are, and whether they exist and hold the end too."""
    metering = s.metering
    index = quotient(start_ps, FINEST_INTERVAL_PS) >> metering["doublings"]
    edge_ps = ((index + 1) * FINEST_INTERVAL_PS) << metering["doublings"]
    return index * metering["meters"], (end_ps <= edge_ps) & (edge_ps <= metering["horizon_ps"])


@inlined
def warm_links(s: State, first_port: int, end_port: int, now_ps: int) -> None:
    first = _bin_of(s, now_ps, now_ps)[0]
    for port in range(first_port, end_port, 2):  # two fill a cache line
        prefetch(s.bins, first + port * PER_LINK)


@inlined
def _charge(s: State, meter: int, start_ps: int, end_ps: int, amount: int) -> None:
    first, fits = _bin_of(s, start_ps, end_ps)
    if fits:
        s.bins[first + meter] += amount
    elif amount:
        seldom()
        _charge_across_bins(s, meter, start_ps, max(end_ps, start_ps + 1), amount)


@compiled
def _charge_across_bins(s: State, meter: int, start_ps: int, end_ps: int, amount: int) -> None:
    metering = s.metering
    if metering["fixed_ps"]:
        _log_ramp(s, meter, start_ps, end_ps, amount)
        return
    if end_ps > metering["horizon_ps"]:
        seldom()
        widen_to(s, end_ps)
    interval_ps = FINEST_INTERVAL_PS << metering["doublings"]
    index, charged = quotient(start_ps, FINEST_INTERVAL_PS) >> metering["doublings"], 0
    length_ps, whole = end_ps - start_ps, 0
    if float(amount) * length_ps >= _EXACT_IN_FLOAT:
        seldom()
        whole = amount // length_ps
    while (index + 1) * interval_ps < end_ps:
        so_far = _accrued(amount, length_ps, (index + 1) * interval_ps - start_ps, whole)
        s.bins[index * metering["meters"] + meter] += so_far - charged
        index, charged = index + 1, so_far
    s.bins[index * metering["meters"] + meter] += amount - charged


@compiled
def widen_to(s: State, end_ps: int) -> None:
    """Merges bins in pairs until they reach this time."""
    metering, bins = s.metering, s.bins
    meters = metering["meters"]
    while metering["horizon_ps"] < end_ps:
        for index in range(metering["bins"] // 2):
            for meter in range(meters):
                early = 2 * index * meters + meter
                total = bins[early] + bins[early + meters]
                if total:  # idle meters leave their pages untouched
                    bins[early] = bins[early + meters] = 0
                    bins[index * meters + meter] = total
        metering["doublings"] += 1
        metering["horizon_ps"] *= 2


@inlined
def _log_ramp(s: State, meter: int, start_ps: int, end_ps: int, amount: int) -> None:
    ramp, interval_ps = s.open_ramps[meter], s.metering["fixed_ps"]
    length_ps = end_ps - start_ps
    earliest_ps, latest_ps = min(start_ps, ramp["start_ps"]), max(end_ps, ramp["end_ps"])
    goes_on = start_ps == ramp["end_ps"] and (
        (amount == ramp["piece_amount"] and abs(length_ps - ramp["piece_ps"]) <= 1)
        or (amount == length_ps and ramp["piece_amount"] == ramp["piece_ps"] > 0)
    )
    if ramp["amount"] and (goes_on or earliest_ps // interval_ps == (latest_ps - 1) // interval_ps):
        ramp["start_ps"], ramp["end_ps"] = earliest_ps, latest_ps
        ramp["amount"] += amount
        if not goes_on:
            ramp["piece_amount"] = 0  # it is no longer even, so it must stay within its bin
        return
    close_ramp(s, meter)
    ramp["start_ps"], ramp["end_ps"], ramp["amount"] = start_ps, end_ps, amount
    ramp["piece_amount"], ramp["piece_ps"] = amount, length_ps


@inlined
def close_ramp(s: State, meter: int) -> None:
    ramp = s.open_ramps[meter]
    if ramp["amount"]:
        row = log_row(s, Log.RAMPS, s.ramps)
        row["id"], row["amount"] = meter, ramp["amount"]
        row["start_ps"], row["end_ps"] = ramp["start_ps"], ramp["end_ps"]
        ramp["amount"] = 0
