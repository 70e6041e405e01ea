"""Runs Chakra graphs: a node starts once its parents have ended and its thread or stream is free."""

import numpy as np

from eidola_par.workload.isa import Activity
from eidola_par.workload.program import Builder, lanes, table
from eidola_par.workload.routine import Routine, load
from eidola_par.workload.trace.chakra import Graph, Work
from eidola_par.workload.trace.matching import Match
from eidola_par.workload.trace.recording import Recording
from eidola_par.workload.trace.scaling import CALL_WIDTH, Scaling

# The next row's first item ends this row's children. A send has its peer, size and flag in the
# last three; a collective has its place among the rank's in `time`.
_ROW = ("children", "waits", "flag", "work", "time", "label", "resource")


def replay_graphs(
    builder: Builder, scaling: Scaling, graphs: dict[int, Graph], matches: list[Match]
) -> np.ndarray:
    """`graphs` are by the rank that they were recorded on."""
    nodes = max(len(graph.nodes) for graph in graphs.values())
    resources = max(int(graph.nodes["resource"].max()) + 1 for graph in graphs.values())
    flags, locks = builder.unnamed_flags(2 * nodes), builder.unnamed_flags(2 * resources)
    kernels = {rank: graph.nodes["work"] == Work.GPU for rank, graph in graphs.items()}
    own_kernels = {rank: graph.nodes[kernels[rank]] for rank, graph in graphs.items()}
    kernel_ns = scaling.kernel_times_ns({
        rank: ([graphs[rank].names[name] for name in own["name"].tolist()], _times_ns(builder, own))
        for rank, own in own_kernels.items()
    })  # fmt: skip
    rows = {}
    for recording in scaling.originals:
        graph = graphs[recording.rank]
        rows[recording.rank] = own = _rows(builder, scaling, recording, graph, flags, locks)
        own[:-1][kernels[recording.rank], _ROW.index("time")] = kernel_ns[recording.rank]
    for match in (match for match in matches if match.is_message):
        (sender, receiver), (send, receive) = match.ranks, match.kernels
        rows[sender][send.place, -3:] = (
            receiver,
            match.sizes_bytes[0],
            flags + 2 * receive.place + 1,
        )
        builder.expect(
            scaling.replicas[:, sender], scaling.replicas[:, receiver], match.sizes_bytes[0]
        )

    player, starter = _player(builder, scaling), builder.routine(4, "graph")
    first, end, calls, members = starter.arguments
    with starter.loop(first, end) as root:
        starter.fork(player.number, load(root), calls, members)
    spans = {rank: _store(builder, graphs[rank], own) for rank, own in rows.items()}
    tables = scaling.call_tables([match for match in matches if not match.is_message])
    ranks = builder.constants(scaling.replicas) + scaling.replicas.shape[1] * np.arange(
        len(scaling.replicas)
    )
    builder.overlaps |= any(len(graph.communications) > 1 for graph in graphs.values())
    return np.concatenate([
        lanes(scaling.replicas[:, own.rank], starter, *spans[own.origin], tables[own.rank], ranks)
        for own in scaling.recordings
    ])  # fmt: skip


def _times_ns(builder: Builder, nodes: np.ndarray) -> np.ndarray:
    """A node with no duration takes its FLOPs or its bytes, if the GPU has such rates."""
    gpu = builder.settings.system.gpu
    seconds = np.maximum(
        nodes["flops"] / (gpu.flops_per_s or np.inf),
        nodes["bytes"] / (gpu.memory.bytes_per_s or np.inf),
    )
    if ((nodes["time_ns"] == 0) & (seconds == 0) & (nodes["flops"] + nodes["bytes"] > 0)).any():
        builder.notes.append(
            "Nodes with a size but no duration take no time: the GPU has no `flops` or memory bandwidth."
        )
    return np.where(nodes["time_ns"], nodes["time_ns"], seconds * 1e9)


def _rows(
    builder: Builder, scaling: Scaling, recording: Recording, graph: Graph, flags: int, locks: int
) -> np.ndarray:
    nodes, count = graph.nodes, len(graph.nodes)
    times = np.where(nodes["work"] == Work.HOST, scaling.host_ps(nodes["time_ns"]), 0)
    times[[op.place for op in recording.ops]] = CALL_WIDTH * np.arange(len(recording.ops))
    labels = np.array([builder.label(name or "compute") for name in graph.names])[nodes["name"]]
    waits = np.bincount(graph.edges[:, 1], minlength=count) - 1
    rows = table(
        0,
        waits,
        flags + 2 * np.arange(count),
        nodes["work"],
        times,
        labels,
        locks + 2 * nodes["resource"],
    )
    return np.r_[rows, rows[:1]]


def _store(builder: Builder, graph: Graph, rows: np.ndarray) -> tuple[int, int]:
    """Returns the bounds of the list of roots.

    A node is started by its last parent in the order, and waits for a signal from each other.
    A child is listed by its address or, for a signal, as -1 - its flag.
    """
    parents, children = graph.edges[graph.edges[:, 0].argsort(kind="stable")].T
    last_parent = np.full(len(graph.nodes), -1)
    np.maximum.at(last_parent, children, parents)
    first_row = builder.constants([])
    rows[:, 0] = first_row + rows.size + np.searchsorted(parents, np.arange(len(rows)))
    builder.constants(rows)
    starts, signals = first_row + len(_ROW) * children, -1 - rows[children, _ROW.index("flag")]
    builder.constants(np.where(last_parent[children] == parents, starts, signals))
    roots = first_row + len(_ROW) * np.flatnonzero(last_parent < 0)
    return (first := builder.constants(roots)), first + len(roots)


def _player(builder: Builder, scaling: Scaling) -> Routine:
    code = builder.routine(3)
    row, calls, ranks = code.arguments
    with code.while_less(-1, row), code.scope():
        first, waits, flag, work, time, label, resource, end = (
            code.let(load(row + n)) for n in range(len(_ROW) + 1)
        )
        with code.when_less(0, waits):
            code.depend(flag, waits)
            code.forget(flag)
        with code.when_less(work, Work.COLLECTIVE), code.when_less(0, time):
            code.depend(resource + 1, code.ticket(resource))
            with code.when_equal(work, Work.HOST):
                code.hold(time, Activity.HOST)
            with code.when_equal(work, Work.GPU):
                code.compute(scaling.kernel_ps(time, flag), label, as_recorded=True)
            code.signal(resource + 1)
        with code.when_equal(work, Work.COLLECTIVE):
            scaling.call(code, calls + time)
        with code.when_equal(work, Work.SEND):
            code.write(load(ranks + time), label, resource)
            code.drain()
        with code.when_equal(work, Work.RECEIVE):
            code.depend(flag + 1)
            code.forget(flag + 1)
        code.assign(row, -1)
        with code.loop(first, end) as entry:
            child = code.let(load(entry))
            with code.when_less(child, 0):
                code.signal(-1 - child)
            with code.when_less(-1, child):
                with code.when_less(-1, row):
                    code.spawn(code.number, row, calls, ranks)
                code.assign(row, child)
    return code
