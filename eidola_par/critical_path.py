"""Follows the log of causes back from the end of a run, and splits the chain into its parts."""

import bisect

import numpy as np

from eidola_par.results.layout import CAUSE, ID_BITS, NO_CAUSE, PATH, Effect
from eidola_par.topology.graph import Topology
from eidola_par.topology.paths import walk
from eidola_par.topology.routes import wire_bytes

_LOW_BITS = (1 << ID_BITS) - 1


def follow(parts: list[np.ndarray], gpus: int, last_cause: int) -> np.ndarray:
    """The chain that ends in a cause, earliest first. A GPU's rows are in order across `parts`."""
    counts = np.array([np.bincount(part["gpu"], minlength=gpus) for part in parts])
    serials = counts.cumsum(axis=0) - counts
    offsets = (counts.cumsum(axis=1) - counts - serials).T
    first_serials, causes = serials.T, [part["cause"] for part in parts]
    places, cause = [], last_cause
    while cause != NO_CAUSE:
        gpu, serial = cause >> ID_BITS, cause & _LOW_BITS
        part = bisect.bisect_right(first_serials[gpu], serial) - 1
        places.append((part, row := offsets[gpu, part] + serial))
        cause = int(causes[part][row])
    part_of, row_of = np.array(places[::-1], np.int64).reshape(-1, 2).T
    chain = np.zeros(len(places), CAUSE)
    for index, rows in enumerate(parts):
        chain[part_of == index] = rows[row_of[part_of == index]]
    return chain


def split(
    chain: np.ndarray, end_ps: int, topology: Topology, seed: int, busy_ps: np.ndarray
) -> np.ndarray:
    """A row for each stretch on a GPU and the transfer or signal that it ends in."""
    path = np.zeros(len(chain), PATH)
    path["gpu"], path["start_ps"] = chain["gpu"], chain["released_ps"]
    path["issued_ps"], path["end_ps"] = chain["issued_ps"], np.r_[path["start_ps"][1:], end_ps]
    path["host_ps"], path["compute_ps"] = chain["host_ps"], chain["compute_ps"]
    path["host_ps"][:1] += path["start_ps"][:1]  # a job may have waited to start
    path["start_ps"][:1] = 0
    own_ps = path["issued_ps"] - path["start_ps"]
    path["synchronisation_ps"] = own_ps - path["host_ps"] - path["compute_ps"]
    path["peer"], tags = np.divmod(chain["peer_and_tag"], 1 << ID_BITS)
    path["bytes"], effects = np.divmod(chain["bytes_and_effect"], 4)
    path["slowest_link"] = path["busiest_link"] = -1

    # A local signal is delayed by the host; a trigger stands for a packet's flight.
    away_ps, is_signal = path["end_ps"] - path["issued_ps"], effects >= Effect.SIGNAL
    is_local = path["peer"] == path["gpu"]
    path["host_ps"] += away_ps * (is_signal & is_local)
    path["propagation_ps"] = away_ps * (is_signal & ~is_local)
    # If the same GPU goes on after a write, it waited only for the write to leave.
    leaves = (effects == Effect.WRITE) & (np.r_[path["gpu"][1:], -1] == path["gpu"])
    moved = path[~is_signal]
    is_read = effects[~is_signal] == Effect.READ
    ways = np.where(is_read, 2, ~leaves[~is_signal])
    _split_transfers(moved, is_read, ways, tags[~is_signal], topology, seed, busy_ps)
    _credit_pacing(moved, chain[~is_signal], leaves[~is_signal])
    path[~is_signal] = moved
    return path


def _credit_pacing(rows: np.ndarray, causes: np.ndarray, leaves: np.ndarray) -> None:
    """A library's protocol sends slower than the links, and has a step at each hop."""
    is_paced = (causes["copy_ps"] > 0) | (causes["step_ps"] > 0)
    slower_ps = np.where(
        leaves & is_paced, rows["queueing_ps"], causes["copy_ps"] - rows["serialisation_ps"]
    )
    for part, wanted_ps in (
        ("serialisation_ps", slower_ps),
        ("synchronisation_ps", causes["step_ps"]),
    ):
        moved_ps = wanted_ps.clip(0, rows["queueing_ps"])
        rows[part] += moved_ps
        rows["queueing_ps"] -= moved_ps


def _split_transfers(
    rows: np.ndarray, is_read: np.ndarray, ways: np.ndarray, tags: np.ndarray, topology: Topology,
    seed: int, busy_ps: np.ndarray,
) -> None:  # fmt: skip
    """What an empty fabric would take is propagation and serialisation; the rest is queueing."""
    sources = np.where(is_read, rows["peer"], rows["gpu"])
    targets = np.where(is_read, rows["gpu"], rows["peer"])
    latency_ps, filling_ps, slowest_ps, slowest_packet_ps = np.zeros((4, len(rows)))
    most_busy_ps, packet_bytes = np.full(len(rows), -1), np.zeros(len(rows), np.int64)
    for hop, (flows, taken) in enumerate(walk(topology, seed, sources, targets, tags)):
        link, size_bytes = topology.links[taken], rows["bytes"][flows]
        if hop == 0:
            packet_bytes[flows] = np.minimum(size_bytes, link["payload_bytes"])
        first_bytes, byte_ps = packet_bytes[flows], 1e12 / link["bytes_per_s"]
        full, rest_bytes = np.divmod(size_bytes, np.maximum(first_bytes, 1))
        packet_ps = wire_bytes(link, first_bytes) * byte_ps
        whole_ps = full * packet_ps + (rest_bytes > 0) * wire_bytes(link, rest_bytes) * byte_ps
        whole_ps = np.maximum(whole_ps, packet_ps)
        node = topology.nodes[link["target"]]
        latency_ps[flows] += link["latency_ps"] + node["latency_ps"]
        filling_ps[flows] += packet_ps - node["cut_through"] * first_bytes * byte_ps
        slower = (whole_ps > slowest_ps[flows]) | (hop == 0)
        slowest_ps[flows[slower]], slowest_packet_ps[flows[slower]] = (
            whole_ps[slower],
            packet_ps[slower],
        )
        rows["slowest_link"][flows[slower]] = taken[slower]
        busier = busy_ps[taken] > most_busy_ps[flows]
        most_busy_ps[flows[busier]] = busy_ps[taken[busier]]
        rows["busiest_link"][flows[busier]] = taken[busier]
    away_ps = rows["end_ps"] - rows["issued_ps"]
    rows["propagation_ps"] = np.minimum(away_ps, (latency_ps * ways).astype(np.int64))
    sending_ps = np.ceil(slowest_ps + (ways > 0) * (filling_ps - slowest_packet_ps)).astype(
        np.int64
    )
    rows["serialisation_ps"] = np.minimum(away_ps - rows["propagation_ps"], sending_ps)
    rows["queueing_ps"] = away_ps - rows["propagation_ps"] - rows["serialisation_ps"]
