"""Builds one rank's share of the state."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eidola_par.config.settings import Settings
from eidola_par.engine import board, calendar
from eidola_par.engine.pools import MARGIN, free_stack, replenish
from eidola_par.engine.state import Record, State, record, table, words, zeros
from eidola_par.models import flags, meters, records
from eidola_par.models.connected import setup as connected
from eidola_par.models.connected.records import RECEIVER, SENDER
from eidola_par.models.hosts import setup as hosts
from eidola_par.models.records import INLETS_PER_GPU, NONE, Inlet, Kind
from eidola_par.models.resolution import FINEST_INTERVAL_PS, Resolution
from eidola_par.results import layout
from eidola_par.topology.graph import RULE, Topology
from eidola_par.topology.partition import Partition
from eidola_par.topology.paths import node_salts
from eidola_par.workload.isa import REGISTERS, SHARES_PER_UNIT
from eidola_par.workload.program import Program

_LOG_ROWS = 1 << 17
_PROGRAM_TABLES = ("instructions", "routines", "constants", "distributions", "samples")
_POOL_ROWS, _QUEUED_A_PORT = 4 * MARGIN, 16
POOLS = {
    "free_queued": {"queued": (records.EVENT, 1)},
    "free_outgoing": {"outgoing": (records.TRANSFER, 1)},
    "free_senders": {"senders": (SENDER, 1)},
    "free_receivers": {"receivers": (RECEIVER, 1)},
    "free_flags": {"flags": (records.FLAG, 1)},
    "free_accesses": {"accesses": (records.ACCESS, 1), "access_trains": (records.EVENT, 1)},
    "free_lanes": {
        "lanes": (records.LANE, 1),
        "registers": (np.dtype("i8"), REGISTERS),
        "threads": (records.THREAD, 1),
        "birth_threads": (records.THREAD, 1),
    },
}


@dataclass
class Share:
    """A rank's state, and the global ids of its rows."""

    state: State
    link_ids: np.ndarray
    gpu_ids: np.ndarray
    node_ids: np.ndarray
    inlet_nodes: np.ndarray
    has_controls: bool  # among its counters

    def grow_pools(self) -> None:
        for stack, arrays in POOLS.items():
            if replenish(self.state, stack, *arrays) and "flags" in arrays:
                flags.rehash(self.state)


def numbered_by_owner(owner: np.ndarray) -> np.ndarray:
    """Each item's row among the items of its owner."""
    order = np.argsort(owner, kind="stable")
    rows = np.empty_like(order)
    rows[order] = np.arange(len(owner)) - np.searchsorted(owner[order], owner[order])
    return rows


class _Addressing:
    """Where every node and port lives, as seen from one rank."""

    def __init__(self, topology: Topology, partition: Partition, rank: int) -> None:
        owner, port_owner = partition.owner, partition.owner[topology.links["source"]]
        self.node_ids = np.flatnonzero(owner == rank)
        self.link_ids = np.flatnonzero(port_owner == rank)
        self.gpu_ids = self.node_ids[self.node_ids < topology.eidolons]
        self.node_row, self.port_row = numbered_by_owner(owner), numbered_by_owner(port_owner)
        self.unit = -1 - np.searchsorted(partition.neighbours[rank], owner)
        self.unit[self.node_ids] = np.unique(partition.unit[self.node_ids], return_inverse=True)[1]
        ports = np.bincount(port_owner, minlength=len(partition.neighbours))
        self.first_inlet = (ports[owner] + INLETS_PER_GPU * self.node_row)[: topology.eidolons]


def build_share(
    settings: Settings, topology: Topology, program: Program, partition: Partition,
    resolution: Resolution, rank: int,
) -> Share:  # fmt: skip
    where = _Addressing(topology, partition, rank)
    links = topology.links
    inlet_nodes = np.r_[links["source"][where.link_ids], where.gpu_ids.repeat(INLETS_PER_GPU)]
    width_ps = min(partition.least_delay_ps or calendar.NEVER_PS, calendar.WIDEST_BUCKET_PS)
    channels_per_port = int((links["virtual_channels"] * links["levels"]).max(initial=1))
    is_connected = bool(topology.protocols["connects"].any())
    has_controls = is_connected or settings.system.limits_reads
    rows = dict.fromkeys(POOLS, _POOL_ROWS)  # growing costs; unused rows do not
    rows["free_queued"] += _QUEUED_A_PORT * len(where.link_ids)
    for stack in ("free_lanes", "free_flags", "free_outgoing"):
        rows[stack] += program.most_lanes * len(where.gpu_ids) // topology.eidolons
    state = State(
        **board.allocate(records.EVENT),
        **calendar.allocate(
            records.EVENT, where.unit[inlet_nodes], width_ps, len(partition.neighbours[rank])
        ),
        run=_parameters(settings, topology, program, resolution, channels_per_port),
        **_ports(topology, where, resolution, channels_per_port),
        **_routes(topology, where, settings.seed),
        **_eidolons(settings, topology, program, where),
        flag_buckets=flags.empty_buckets(rows["free_flags"]),
        **hosts.engines(settings.system, topology, where.gpu_ids),
        **_meters(where, resolution, has_controls),
        **{name: zeros(rows[stack] * n, dtype) for stack, arrays in POOLS.items()
           for name, (dtype, n) in arrays.items()},
        **{stack: free_stack(rows[stack]) for stack in POOLS},
    )  # fmt: skip
    share = Share(state, where.link_ids, where.gpu_ids, where.node_ids, inlet_nodes, has_controls)
    start_lanes(
        share, program.roots_of(*(n for n, job in enumerate(program.jobs) if not job.is_queued)), 0
    )
    return share


def start_lanes(share: Share, roots: np.ndarray, time_ps: int) -> None:
    s, (gpus, routines, _) = share.state, roots[np.isin(roots[:, 0], share.gpu_ids)].T
    inlets = s.addresses["inlet"][gpus]
    calendar.add_events(s, table(
        records.EVENT, len(gpus), kind=Kind.START, time_ps=time_ps, inlet=inlets,
        sequence=routines, row=routines,
    ))  # fmt: skip


def load_program(s: State, program: Program) -> None:
    """In place of one that it begins with."""
    for name in _PROGRAM_TABLES:
        setattr(s, name, getattr(program, name))


def _parameters(
    settings: Settings, topology: Topology, program: Program, resolution: Resolution,
    channels_per_port: int,
) -> Record:  # fmt: skip
    gpu = settings.system.gpu
    sync, spins = gpu.sync, gpu.sync.mode != "monitor"

    def in_whole_cycles(time_ps: int) -> int:
        return time_ps + -time_ps % gpu.edge_ps

    return record(
        records.RUN, channels_per_port=channels_per_port, edge_ps=gpu.edge_ps,
        limit_ps=settings.simulation.time_limit_ps,
        jitter=NONE if program.jitter is None else program.jitter,
        line_bytes=gpu.memory.line_bytes,
        poll_ps=in_whole_cycles(sync.poll_ps) * spins,
        longest_poll_ps=in_whole_cycles(sync.longest_poll_ps), wake_ps=sync.wake_ps,
        wakes_one=sync.wake == "one", wakes_on_write=sync.wake_on == "write",
        monitor_capacity=min(sync.capacity or calendar.NEVER_PS, calendar.NEVER_PS),
        log_poll_ps=sync.log_poll_ps, logs_causes=resolution.finds_critical_path,
        matrix_rows=resolution.matrix_rows, gpus_a_row=resolution.gpus_a_row,
        is_layered=not np.array_equal(topology.slots, [np.arange(topology.eidolons)]),
    )  # fmt: skip


def _ports(
    topology: Topology, where: _Addressing, resolution: Resolution, channels_per_port: int
) -> dict[str, Any]:
    links = topology.links[where.link_ids]
    peers = topology.nodes[links["target"]]
    output_bytes = links["buffer_bytes"] // links["virtual_channels"]
    ports = table(
        records.PORT, len(links), **records.byte_times(links["bytes_per_s"]),
        delay_ps=links["latency_ps"] + peers["latency_ps"], peer_cuts=peers["cut_through"],
        peer_unit=where.unit[links["target"]], peer_inlet=where.port_row[links["reverse"]],
        node=where.node_row[links["source"]], sized_payload_bytes=NONE, last_packets=1,
        input_bytes=topology.links["buffer_bytes"][links["reverse"]] // links["virtual_channels"],
        output_bytes=output_bytes, train_packets=resolution.train_packets[where.link_ids],
        **{name: links[name] for name in (
            "latency_ps", "rises", "virtual_channels", "payload_bytes", "header_bytes", "flit_bytes"
        )},
    )  # fmt: skip
    credit = np.where(output_bytes, output_bytes, records.UNLIMITED_BYTES)
    credit = (credit + resolution.extra_credit_bytes[where.link_ids]).repeat(channels_per_port)
    sources = int((links["source"] < topology.eidolons).sum()) * channels_per_port
    channels = table(records.CHANNEL, len(credit), credit_bytes=credit, first=NONE)
    return {
        "ports": ports,
        "channels": channels,
        **connected.gates(topology, where.link_ids, channels, channels_per_port),
        "last_trains": zeros(len(ports), records.LAST_TRAIN),
        "sources": table(records.SOURCE, sources, first=NONE, serving=NONE),
        "new_train": record(records.EVENT),
    }


def _routes(topology: Topology, where: _Addressing, seed: int) -> dict[str, Any]:
    ids = where.node_ids
    rules = topology.rules[np.isin(topology.rules["node"], ids)].astype(words(*RULE.names or ()))
    runs = (rules["end"] - 1 - rules["origin"]) // rules["stride"] + 1
    counts = runs * rules["width"]
    starts = counts.cumsum() - counts
    own_choices = topology.choices[
        np.arange(counts.sum()) + (rules["choice"] - starts).repeat(counts)
    ]
    rules["choice"] = starts
    port_nodes = topology.links["source"][where.link_ids]
    nodes = table(
        records.NODE, len(ids), id=ids, salt=node_salts(seed, ids),
        first_rule=np.searchsorted(rules["node"], ids),
        last_rule=np.searchsorted(rules["node"], ids, "right") - 1,
        first_port=np.searchsorted(port_nodes, ids), end_port=np.searchsorted(port_nodes, ids, "right"),
        cuts=topology.nodes["cut_through"][ids], spray_step=connected.spray_steps(topology, ids),
    )  # fmt: skip
    return {
        "nodes": nodes,
        "views": topology.views[ids],
        "gpu_fabrics": topology.views["fabric"][: topology.eidolons].copy(),
        "slots": topology.slots.ravel(),
        "rules": rules,
        "known_routes": table(records.KNOWN_ROUTE, records.KNOWN_ROUTES, inlet=NONE),
        "choices": where.port_row[own_choices].astype(np.int32),
    }


def _eidolons(
    settings: Settings, topology: Topology, program: Program, where: _Addressing
) -> dict[str, Any]:
    ids, inlets = where.gpu_ids, where.first_inlet
    gpu, slowed = settings.system.gpu, program.slowdowns["gpu"]
    memories = hosts.memories(settings.system, topology, ids)
    byte_ps = 1e12 / gpu.memory.bytes_per_s if gpu.memory.bytes_per_s else 0.0
    return {
        "gpus": table(
            records.GPU, len(ids), id=ids, unit=where.unit[ids], first_queued=NONE, end_cause=layout.NO_CAUSE,
            free_shares=(gpu.compute_units or 0) * SHARES_PER_UNIT,
            first_slowdown=np.searchsorted(slowed, ids),
            end_slowdown=np.searchsorted(slowed, ids, "right"),
        ),
        "memories": table(
            records.MEMORY, len(ids), byte_ps=memories["byte_ps"] * program.detailed[ids],
            latency_ps=memories["latency_ps"], first=NONE,
            timer_ps=calendar.NEVER_PS,
        ),
        "idle_memory_byte_ps": np.array([byte_ps]),
        **{name: getattr(program, name) for name in _PROGRAM_TABLES},
        "accounts": zeros(len(program.accounts), records.ACCOUNT),
        "job_times": zeros(len(program.jobs), records.JOB_TIMES),
        "slowdowns": program.slowdowns,
        "step_times": table(
            records.CALL_TIMES, len(settings.workload), first_entry_ps=calendar.NEVER_PS
        ),
        "addresses": table(
            records.ADDRESS, len(inlets), unit=where.unit[: len(inlets)],
            inlet=inlets + Inlet.OUTSIDE,
        ),
        "call_times": table(
            records.CALL_TIMES, len(program.calls), first_entry_ps=calendar.NEVER_PS
        ),
    }  # fmt: skip


def _meters(where: _Addressing, resolution: Resolution, has_controls: bool) -> dict[str, Any]:
    blocks = meters.blocks(where.link_ids, where.gpu_ids, has_controls)
    count = sum(len(names) * len(ids) for _, names, ids in blocks)
    bins = 0 if resolution.fixed_interval_ps else resolution.bins
    return {
        "metering": record(
            meters.METERING, meters=count, bins=bins, doublings=resolution.doublings,
            horizon_ps=bins * FINEST_INTERVAL_PS << resolution.doublings,
            fixed_ps=resolution.fixed_interval_ps,
        ),
        "bins": zeros(bins * count, np.int64),
        "open_ramps": zeros(0 if bins else count, meters.OPEN_RAMP),
        "matrix": zeros(resolution.matrix_rows**2, np.int64),
        "causes": zeros(_LOG_ROWS, layout.CAUSE),
        "ramps": zeros(_LOG_ROWS, layout.RAMP),
        **{name: zeros(_LOG_ROWS, dtype) for name, dtype in layout.LOGS.items()},
        "log_counts": zeros(len(meters.Log), np.int64),
    }  # fmt: skip
