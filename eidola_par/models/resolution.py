"""How finely a run moves packets and counts them. Both follow from the input alone."""

from dataclasses import dataclass

import numpy as np

from eidola_par.config.settings import Settings
from eidola_par.config.system import System
from eidola_par.errors import SettingError
from eidola_par.results.layout import MOST_MATRIX_ROWS
from eidola_par.topology.graph import Topology
from eidola_par.topology.routes import wire_bytes
from eidola_par.workload.load import Load

FINEST_INTERVAL_PS = 1000  # an automatic interval is this times a power of two
MOST_LOGGED_MESSAGES = 25_000_000  # for the critical path: 2 GB of scratch space

CHEAP_PACKET_HOPS = 30e6  # a few seconds
_AFFORDABLE_TRAIN_HOPS, _AFFORDABLE_STEADY_HOPS = 30e6, 3e6
_SHORTEST_TRAIN, _SHORTEST_IF_CONGESTED = 16, 4
_FEWEST_TRAINS_IF_CONTENDED = 32  # to a transfer; fewer misjudge how it shares its links
_STEADY_SHARE = 0.99
_MOST_BUFFERED_SHARE = (
    1 / 1024
)  # of a link's traffic; more would hide the congestion of short flows
_LONGEST_TRAIN_BYTES = 1 << 30  # on the wire, so that rate arithmetic fits 64 bits
_BINS_IN_ALL = 1 << 19
_FEWEST_BINS, _MOST_BINS = 32, 2048


@dataclass
class Resolution:
    train_packets: np.ndarray  # the longest train that each link starts; 1 at packet fidelity
    extra_credit_bytes: np.ndarray  # by link, for trains
    fidelity: str
    fixed_interval_ps: int  # 0 for the automatic interval
    bins: int
    doublings: int  # of the finest automatic interval, to start from
    finds_critical_path: bool
    gpus_a_row: int  # of the traffic matrix
    matrix_rows: int


def choose_resolution(
    settings: Settings, topology: Topology, load: Load, overlaps: bool, cheap_hops: float
) -> Resolution:
    interval, fidelity = settings.output.interval, settings.simulation.fidelity
    links = topology.links
    has_trains = topology.protocols["connects"][topology.link_protocols()] == 0
    if not has_trains.any() and len(links):
        if fidelity == "train":
            cause = "this fabric reorders, pauses or loses packets, so it cannot carry trains"
            raise SettingError(cause, "simulation", "fidelity")
        fidelity = "packet"
    if fidelity == "auto":
        exact = interval == "1cycle" or load.hops(1) <= cheap_hops
        fidelity = "packet" if exact else "train"
    train_packets, extra_bytes = np.ones(len(links), np.int64), np.zeros(len(links), np.int64)
    if fidelity == "train":
        own = load.starting_on(has_trains)
        train_packets *= settings.simulation.train_packets or _train_packets(
            links, own, overlaps, settings.system
        )
        packet_bytes = wire_bytes(links, links["payload_bytes"].max(initial=1)).max(initial=1)
        longest = max(1, _LONGEST_TRAIN_BYTES // packet_bytes)
        train_packets = train_packets.clip(1, np.where(has_trains, longest, 1))
        if (overlaps or not load.traffic["steady"].all()) and (forks := load.forks()).any():
            if settings.simulation.fidelity == "auto" and not _is_steady(load):
                train_packets = _shortened(train_packets, load, cheap_hops)
            extra_bytes = forks * has_trains * _extra_credit_bytes(topology, load, train_packets)
    bins = 2 * int(
        np.clip(_BINS_IN_ALL // (len(links) + topology.eidolons), _FEWEST_BINS, _MOST_BINS) // 2
    )
    # The run lasts at least as long as its busiest link, so finer bins would only be merged.
    at_least_ps = (load.wire_bytes / links["bytes_per_s"]).max(initial=0) * 1e12 / 2
    at_least_ps = min(at_least_ps, settings.simulation.time_limit_ps)
    doublings = int(at_least_ps / bins / FINEST_INTERVAL_PS).bit_length()
    fixed = {"auto": 0, "1cycle": settings.system.gpu.cycle_ps}
    fixed_ps = fixed[interval] if isinstance(interval, str) else interval
    finds_path = settings.output.critical_path
    if finds_path is None:
        finds_path = bool(load.traffic["count"].sum() <= MOST_LOGGED_MESSAGES)
    gpus_a_row = 1 << ((topology.eidolons - 1) // MOST_MATRIX_ROWS).bit_length()
    matrix_rows = -(-topology.eidolons // gpus_a_row)
    return Resolution(
        train_packets, extra_bytes, fidelity, fixed_ps, bins, doublings, finds_path, gpus_a_row,
        matrix_rows,
    )  # fmt: skip


def _shortened(train_packets: np.ndarray, load: Load, affordable_hops: float) -> np.ndarray:
    """Where flows share a link and then part, congestion spreads, and short trains follow it best."""
    while train_packets.max() > _SHORTEST_IF_CONGESTED:
        halves = np.maximum(train_packets // 2, np.minimum(train_packets, _SHORTEST_IF_CONGESTED))
        if load.hops(halves) > affordable_hops:
            break
        train_packets = halves
    return train_packets


def _extra_credit_bytes(topology: Topology, load: Load, train_packets: np.ndarray) -> np.ndarray:
    """One train would fill a buffer and block those for other ports, where packets mingle.

    So beyond its round trip a buffer holds a train of each flow, up to as many as it holds packets.
    A forwarding GPU's holds that many always, since its own trains take turns with them.
    """
    links = topology.links
    packet_bytes = wire_bytes(links, links["payload_bytes"])
    round_trip_s = (2 * links["latency_ps"] + topology.nodes["latency_ps"][links["target"]]) / 1e12
    spare_bytes = (
        links["buffer_bytes"] // links["virtual_channels"] - round_trip_s * links["bytes_per_s"]
    )
    spare = np.maximum(spare_bytes / packet_bytes - 2, 1)
    forwards = links["target"] < topology.eidolons
    trains = np.where(forwards, spare, np.minimum(load.flows(), spare))
    most_bytes = np.where(forwards, np.inf, _MOST_BUFFERED_SHARE * load.wire_bytes)
    extra_bytes = ((trains * load.usual_train(train_packets) - spare) * packet_bytes).clip(
        0, most_bytes
    )
    return extra_bytes.astype(np.int64) * (links["buffer_bytes"] > 0)


def _train_packets(links: np.ndarray, load: Load, overlaps: bool, system: System) -> np.ndarray:
    """One length for all transfers of a packet size, so that they share ports fairly.

    A host that stages transfers holds each train until all of it is there, and its one link
    serves several GPUs, so a train must leave room in a buffer for another.
    """
    traffic, payloads = load.traffic, links["payload_bytes"]
    stages = system.host and system.host.stages
    in_turn = not overlaps and traffic["steady"].all() and _stay_on_short_paths(load)
    is_alone = np.bincount(load.links, traffic["count"][load.rows]).max(initial=0) <= 1
    if (in_turn and not stages) or (is_alone and not system.limits_reads):
        return np.full(len(links), load.packets.max(initial=1))
    shortest, longest = np.ones((2, len(links)), np.int64)
    for payload_bytes in np.unique(payloads[load.first_link]):
        own = payloads[load.first_link] == payload_bytes
        packets = load.packets[own]
        volume = packets * traffic["count"][own]
        order = np.argsort(packets)
        usual = packets[order][np.searchsorted(volume[order].cumsum(), volume.sum() / 2)]
        steady = volume[traffic["steady"][own] > 0].sum() >= volume.sum() / 2
        shortest[payloads == payload_bytes] = max(_SHORTEST_TRAIN, np.sqrt(usual) / 2)
        longest[payloads == payload_bytes] = (
            usual if steady and not stages else usual // _FEWEST_TRAINS_IF_CONTENDED
        )
    if stages:
        buffer_bytes = links["buffer_bytes"][links["buffer_bytes"] > 0].min(
            initial=_LONGEST_TRAIN_BYTES
        )
        fitting = (buffer_bytes // 2 // payloads).clip(1)
        shortest, longest = np.minimum(shortest, fitting), np.minimum(longest, fitting)
    chosen = shortest
    affordable = _AFFORDABLE_STEADY_HOPS if _is_steady(load) else _AFFORDABLE_TRAIN_HOPS
    while load.hops(chosen) > affordable and (chosen < longest).any():
        chosen = np.maximum(shortest, np.minimum(2 * chosen, longest))
    return chosen


def _is_steady(load: Load) -> bool:
    volume = load.packets * load.traffic["count"]
    return bool(volume[load.traffic["steady"] > 0].sum() >= _STEADY_SHARE * volume.sum())


def _stay_on_short_paths(load: Load) -> bool:
    """Through at most one switch, steady transfers have nothing to collide with."""
    return bool(np.bincount(load.rows).max(initial=0) <= 2)
