"""`auto`: the algorithm and protocol with the least latency + bytes / bandwidth.

These are NCCL's own estimates (2.30, src/graph/tuning.cc), not our predictions: the library
chooses by what it believes.
"""

import math

import numpy as np

from eidola_par.config.library import Library
from eidola_par.workload.collectives.group import Group
from eidola_par.workload.isa import MOST_IN_SWITCH

PROTOCOLS = ("ll", "ll128", "simple")
OPS_OF = dict.fromkeys(("tree", "hierarchical", "nvls", "torus"), ("all_reduce",)) | {
    "pxn": ("alltoall",),
    "halving_doubling": ("all_reduce", "all_gather", "reduce_scatter"),
}

# Microseconds for LL, LL128 and Simple: the base, a hop within a server, and a hop between two.
_LATENCIES_US = {
    "ring": ((6.6, 14, 8.4), (0.6, 1.9, 3.4), (2.7, 4, 14)),
    "tree": ((6.8, 14, 8.4), (0.6, 1.25, 4), (5, 8.5, 14)),
}
_PCIE_HOPS_US = {"ring": (1, 2.5, 5.7), "tree": (1, 1.9, 4)}
_NVLS_US, _NVLS_NETWORK_US = 25, 20.9
_PLANNED_SHARE = 0.85  # of a link's payload rate; NCCL plans 20 of NVLink's 25 GB/s
_MOST_NVLS_HEADS, _MOST_TORUS_DIMENSIONS = 8, 6
_P2P_LL_BYTES = 16 << 10  # NCCL_P2P_LL_THRESHOLD, in src/enqueue.cc

# Trees reach less at middle sizes: the corners of that dip, as log2(bytes) and share.
_TREE_DIPS = {
    "ll": ((9, 12, 15, 18, 19, 25), (1, 0.7, 0.7, 0.4, 0.4, 1)),
    "ll128": ((10, 16, 21, 23, 27), (1, 0.6, 0.6, 0.9, 1)),
    "simple": ((12, 17, 20, 23, 27), (0.9, 0.5, 0.5, 0.75, 0.9)),
}


def supports(algorithm: str, op: str, group: Group) -> str | None:
    """Why an algorithm cannot run an operation on a group, if it cannot."""
    count = len(group.members)
    if op not in OPS_OF.get(algorithm, (op,)):
        return f"runs only {', '.join(OPS_OF[algorithm])}"
    if algorithm == "torus" and not 0 < len(group.torus) <= _MOST_TORUS_DIMENSIONS:
        return (
            f"needs all the GPUs of a ring or a torus of up to {_MOST_TORUS_DIMENSIONS} dimensions"
        )
    if algorithm == "pxn" and len(group.servers) < 2:
        return "runs only between servers"
    if algorithm in ("hierarchical", "nvls", "pxn") and group.grid is None:
        return "needs equally many GPUs in each server"
    if algorithm == "nvls" and not (
        group.on_one_switch and 1 < len(group.servers[0]) < MOST_IN_SWITCH
    ):
        return f"needs 2 to {MOST_IN_SWITCH - 1} GPUs on one switch in each server"
    if algorithm == "halving_doubling" and op != "all_reduce" and count & (count - 1):
        return f"runs {op} only on a power of two"
    return None


def choose(
    library: Library | None, op: str, size_bytes: int, group: Group, algorithm: str, protocol: str
) -> tuple[str, str]:
    """Fills in whichever of the two is `auto`."""
    one_mesh, exchanges = group.is_mesh and len(group.servers) == 1, op in ("alltoall", "sendrecv")
    if algorithm == "auto" and not supports("torus", op, group):
        algorithm = "torus"
    if library is None:
        plain = "direct" if one_mesh or exchanges else "ring"
        return plain if algorithm == "auto" else algorithm, "simple"
    if exchanges:
        crosses_rails = group.rails > 1 and not supports("pxn", op, group)
        algorithm = ("pxn" if crosses_rails else "direct") if algorithm == "auto" else algorithm
        part_bytes = size_bytes / (len(group.members) if op == "alltoall" else 1)
        return algorithm, "ll" if part_bytes <= _P2P_LL_BYTES else "p2p"
    fits_direct = (
        one_mesh and size_bytes <= library.tuning.direct_bytes and op not in ("broadcast", "reduce")
    )
    if algorithm == "auto" and fits_direct:
        algorithm = "direct"
    if algorithm == "nvls":
        return algorithm, "nvls"
    protocols: tuple[str, ...] = PROTOCOLS if protocol == "auto" else (protocol,)
    if group.is_pcie and protocol == "auto":  # LL128 needs NVLink
        protocols = ("ll", "simple")
    if algorithm == "direct" and fits_direct and protocol == "auto":
        protocols = PROTOCOLS[:2]
    algorithms = (
        [a for a in ("ring", "tree") if not supports(a, op, group)]
        if algorithm == "auto"
        else [algorithm]
    )
    times_us = {
        (a, p): _time_us(library, op, size_bytes, group, a, p)
        for a in algorithms
        for p in protocols
    }
    nvls_rate = library.tuning.nvls_bytes_per_s if algorithm == protocol == "auto" else None
    if nvls_rate and group.rails > 2 and not supports("nvls", op, group):
        times_us["nvls", "nvls"] = _nvls_time_us(nvls_rate, size_bytes, group)
    return min(times_us, key=times_us.__getitem__)


def _time_us(
    library: Library, op: str, size_bytes: int, group: Group, algorithm: str, protocol: str
) -> float:
    count, servers, index = len(group.members), len(group.servers), PROTOCOLS.index(protocol)
    base_us, local_us, network_us = (
        row[index] for row in _LATENCIES_US.get(algorithm, _LATENCIES_US["ring"])
    )
    bus = min(_PLANNED_SHARE * group.local_bytes_per_s, group.network_bytes_per_s * group.rails)
    bus = min(bus, library.tuning.bus_bytes_per_s)
    if group.is_pcie:
        local_us = _PCIE_HOPS_US.get(algorithm, _PCIE_HOPS_US["ring"])[index]
    ll_limit = library.tuning.ll_bytes_per_s
    if algorithm == "tree":
        bus *= 0.92
        bus = (min(bus / 3.8, ll_limit), bus * (7 / 9 if servers == 1 else 15 / 16), bus)[index]
        rate = bus / 2 * float(np.interp(math.log2(max(size_bytes, 1)), *_TREE_DIPS[protocol]))
        latency_us = base_us + 2 * (
            (count // servers - 1) * local_us + int(math.log2(servers)) * network_us
        )
        return latency_us + size_bytes * 1e6 / rate
    phases = 2 if op == "all_reduce" else 1
    steps = count if op in ("broadcast", "reduce") else phases * (count - 1)
    rate = (min(bus / 2, ll_limit), 0.92 * bus, bus)[index] * count / steps
    if servers > 1:
        local_us = max(local_us, 3 if protocol == "simple" else 1)
    hops = 1 if op in ("broadcast", "reduce") else phases if algorithm == "direct" else steps
    crossings = min(hops, phases * (servers - 1))
    latency_us = base_us + (hops - crossings) * local_us + crossings * network_us
    if protocol == "simple" and servers > 1 and op == "all_reduce":
        latency_us *= 1.4
    return latency_us + size_bytes * 1e6 / rate


def _nvls_time_us(head_bytes_per_s: float, size_bytes: int, group: Group) -> float:
    count, servers, heads = (
        len(group.members),
        len(group.servers),
        min(group.rails, _MOST_NVLS_HEADS),
    )
    bus = heads * min(head_bytes_per_s, group.network_bytes_per_s * (2 if servers <= 2 else 1))
    latency_us = _NVLS_US + 2 * int(math.log2(servers)) * _NVLS_NETWORK_US
    return latency_us + size_bytes * 1e6 * 2 * (count - 1) / (count * bus)
