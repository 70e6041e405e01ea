"""A rank's share of the state of the host side. It is empty if there is none."""

from typing import Any

import numpy as np

from eidola_par.config.gpu import Reads
from eidola_par.config.host import Host
from eidola_par.config.system import System
from eidola_par.engine.state import record, table, zeros
from eidola_par.models.hosts.records import CACHE_BLOCK_BYTES, CACHE_WAYS, ENGINE, HOSTING, LINE
from eidola_par.models.records import NONE
from eidola_par.topology.graph import Topology
from eidola_par.topology.paths import unloaded_ps


def engines(system: System, topology: Topology, ids: np.ndarray) -> dict[str, Any]:
    if not system.limits_reads:
        return {"engines": zeros(0, ENGINE), "lines": zeros(0, LINE)}
    hosting = record(
        HOSTING, gpus=topology.gpus, **(_hosting(system, system.host) if system.host else {})
    )
    lines = (
        sum(hosting[name] for name in ("micro_tlb", "tlb", "walkers"))
        + hosting["cache_sets"] * CACHE_WAYS
    )
    is_host, own = ids >= topology.gpus, system.gpu.reads or Reads()
    cpu = system.host.cpu.reads if system.host else own
    tags = np.where(is_host, cpu.tags, own.tags)
    peers, trips_ps = np.full((2, len(ids)), NONE)
    if system.host and system.host.stages:  # among long trains, no probe would find a quiet moment
        gpus, homes = ids[~is_host], topology.homes[ids[~is_host]]
        peers[~is_host], trips_ps[~is_host] = homes, system.host.memory.latency_ps
        trips_ps[~is_host] += unloaded_ps(topology, 0, gpus, homes, 0)
        trips_ps[~is_host] += unloaded_ps(topology, 0, homes, gpus, 0, own.size_bytes)
    return {
        "hosts": zeros(0, np.int64),
        "hosting": hosting,
        "homes": topology.homes,
        "engines": table(
            ENGINE, len(ids), tags=tags, free_tags=tags, first=NONE, asking=NONE, peer_id=peers,
            trip_ps=trips_ps,
            request_bytes=np.where(is_host, cpu.size_bytes, own.size_bytes), is_host=is_host,
            is_socket=is_host & ~topology.are_pools(ids), first_line=(is_host.cumsum() - 1) * lines,
        ),
        "lines": zeros(is_host.sum() * lines, LINE),
    }  # fmt: skip


def _hosting(system: System, host: Host) -> dict[str, int]:
    values = {
        "stages_locally": not host.peer_to_peer,
        "bounces": host.nic.bounces,
        "chunk_bytes": host.chunk_bytes,
        "far_payload_bytes": system.network.link.payload_bytes if system.network else 0,
        "copy_kib_ps": 1024 * 10**12 // host.cpu.copy_bytes_per_s,
        "message_ps": host.cpu.message_ps + host.nic.exit_ps * (host.nic.mode == "paravirtual"),
    }
    if host.cache:
        values["cache_sets"] = host.cache.size_bytes // (CACHE_BLOCK_BYTES * CACHE_WAYS)
        values["cache_ps"] = host.cache.latency_ps
    return values | (dict(host.iommu) if host.iommu else {})


def memories(system: System, topology: Topology, ids: np.ndarray) -> dict[str, np.ndarray]:
    """The time of a byte, and the latency, of each eidolon's memory."""
    host = system.host
    kinds = [system.gpu.memory, *([host.memory, (host.pool or host).memory] if host else [])]
    kind = (ids >= topology.gpus).astype(int) + topology.are_pools(ids)
    return {
        "byte_ps": np.array([1e12 / (memory.bytes_per_s or np.inf) for memory in kinds])[kind],
        "latency_ps": np.array([memory.latency_ps for memory in kinds])[kind],
    }
