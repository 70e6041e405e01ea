"""Chakra execution traces: for each rank, a file of protobuf nodes that depend on each other."""

import heapq
import json
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum, unique
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from eidola_par.cache import parsed_once
from eidola_par.config.files import read_bytes, read_text
from eidola_par.config.fingerprint import files_of
from eidola_par.config.units import LARGEST_BYTES, LONGEST_PS
from eidola_par.errors import InputError
from eidola_par.workload.trace.recording import (
    LARGEST_TRACE_BYTES,
    Communication,
    GpuOp,
    HostCall,
    Recording,
)

_NAME = re.compile(r"(.*?)\.?(\d{1,9})\.et(\.gz)?", re.IGNORECASE)
_LOAD, _STORE, _COMPUTE, _SEND, _RECEIVE, _COLLECTIVE = range(2, 8)
_OPS = {
    0: "all_reduce", 1: "reduce", 2: "all_gather", 5: "broadcast", 6: "alltoall",
    7: "reduce_scatter", 8: "reduce_scatter", 9: "all_reduce",
}  # fmt: skip
_BARRIER, _BARRIER_BYTES = 9, 4
_VALUE_FIELDS = {
    7: "int32", 9: "int64", 11: "uint32", 13: "uint64", 15: "sint32", 17: "sint64", 19: "fixed32",
    21: "fixed64", 23: "sfixed32", 25: "sfixed64", 27: "bool", 29: "bytes",
}  # fmt: skip
_WANTED = {
    name.encode(): name for name in (
        "is_cpu_op", "comm_type", "comm_size", "comm_src", "comm_dst", "comm_tag", "pg_name",
        "stream", "tid", "num_ops", "tensor_size",
    )
}  # fmt: skip


@unique
class Work(IntEnum):
    GPU = 0
    HOST = 1
    COLLECTIVE = 2
    SEND = 3
    RECEIVE = 4


# A node's `resource` does one thing at a time: a thread of the host, or a stream.
NODE = np.dtype(
    [(name, "i8") for name in ("work", "name", "resource", "time_ns", "flops", "bytes")]
)


@dataclass
class Graph:
    """Nodes in an order that their dependencies allow."""

    nodes: np.ndarray
    names: list[str]
    edges: np.ndarray  # rows of parent and child
    communications: list[tuple[int, dict[str, Any]]]  # each node's place and attributes
    notes: list[str]


def chakra_files(path: Path) -> dict[int, Path]:
    """By rank: those in a folder, those with a prefix, or one file."""
    found = [(match, file) for file in files_of(path) if (match := _NAME.fullmatch(file.name))]
    if len(prefixes := sorted({match[1] for match, _ in found})) > 1:
        raise InputError(
            f"this has several workloads; name one by its prefix, like {prefixes[0]}", path
        )
    if len(files := {int(match[2]): file for match, file in found}) < len(found):
        raise InputError("two files are of one rank", path)
    return files or ({0: path} if path.name.lower().endswith((".et", ".et.gz")) else {})


def read_chakra(files: dict[int, Path], groups_path: Path | None) -> list[tuple[Recording, Graph]]:
    """Each recording has only the rank's communication, to be matched with the others'."""
    folder = next(iter(files.values())).parent
    groups = _read_groups(groups_path or next(iter(sorted(folder.glob("comm_group*.json"))), None))
    ranks, world_size = [], 1 + max((rank for own in groups.values() for rank in own), default=0)
    for rank, path in files.items():
        graph, call = parsed_once(_parse, path, rank), HostCall("", 0, 0, 0, 0)
        for place, attributes in graph.communications:
            node = graph.nodes[place]
            op = GpuOp(graph.names[node["name"]], 0, 0, int(node["time_ns"]), place=place)
            try:
                op.communication = _communication(rank, attributes, groups)
            except ValueError as error:
                raise InputError(
                    f"rank {rank}, node {attributes['id']} ({op.name:.40}): {error}", path
                ) from None
            call.launches.append(op)
        ranks.append((Recording(rank, path, world_size, [call], {}), graph))
    return ranks


def _read_groups(path: Path | None) -> dict[str, tuple[int, ...]]:
    try:
        groups = json.loads(read_text(path)) if path else {}
        return {name: tuple(dict.fromkeys(map(int, ranks))) for name, ranks in groups.items()}
    except (ValueError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        raise InputError(f"expected JSON with the ranks of each group ({error})", path) from None


def _communication(
    rank: int, attributes: dict[str, Any], groups: dict[str, tuple[int, ...]]
) -> Communication:
    kind = attributes.get("comm_type", 0)
    size_bytes = attributes.get("comm_size", _BARRIER_BYTES if kind == _BARRIER else None)
    if not isinstance(size_bytes, int) or not 0 <= size_bytes <= LARGEST_BYTES:
        raise ValueError("its size (comm_size) is unknown")
    if attributes["type"] != _COLLECTIVE:
        op, key = ("send", "comm_dst") if attributes["type"] == _SEND else ("recv", "comm_src")
        if not isinstance(peer := attributes.get(key), int) or peer < 0 or peer == rank:
            raise ValueError(f"it names no other rank as its {key}")
        return Communication(
            op, size_bytes, False, f"tag {attributes.get('comm_tag', 0)}", 2, (rank, peer)
        )
    if kind not in _OPS:
        raise ValueError(f"its collective (comm_type {kind}) is not simulated")
    name = attributes.get("pg_name", b"0")
    name = name.decode(errors="replace") if isinstance(name, bytes) else str(name)
    if name not in groups and name not in ("", "0"):
        raise ValueError(f"the ranks of its group {name!r} are unknown; give `groups`")
    return Communication(
        _OPS[kind], size_bytes, False, name * (name in groups), None, groups.get(name)
    )


@cache
def _node_class() -> Any:
    """The fields of a node that matter here; protobuf skips the rest."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file, field = (
        descriptor_pb2.FileDescriptorProto(name="chakra", syntax="proto3"),
        descriptor_pb2.FieldDescriptorProto,
    )
    attribute, node = file.message_type.add(name="Attribute"), file.message_type.add(name="Node")
    attribute.field.add(name="name", number=1, type=field.TYPE_BYTES)
    attribute.oneof_decl.add(name="value")
    for number, kind in _VALUE_FIELDS.items():
        attribute.field.add(
            name=kind, number=number, type=getattr(field, f"TYPE_{kind.upper()}"), oneof_index=0
        )
    node.field.add(name="name", number=2, type=field.TYPE_BYTES)
    for number, name in {1: "id", 3: "type", 7: "duration_us"}.items():
        node.field.add(name=name, number=number, type=field.TYPE_UINT64)
    for number, name in {4: "control", 5: "data"}.items():
        node.field.add(name=name, number=number, type=field.TYPE_UINT64, label=field.LABEL_REPEATED)
    node.field.add(
        name="attributes",
        number=10,
        type=field.TYPE_MESSAGE,
        type_name="Attribute",
        label=field.LABEL_REPEATED,
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Node"))


def _messages(path: Path) -> Iterator[Any]:
    """The nodes: each message but the first. Its length comes before it, in base 128."""
    from google.protobuf.message import DecodeError

    data, at, parse = bytes(read_bytes(path, LARGEST_TRACE_BYTES)), 0, _node_class().FromString
    while (start := at) < len(data):
        try:
            length = shift = 0
            while data[at] > 127 and shift < 63:
                length, shift, at = length | (data[at] & 127) << shift, shift + 7, at + 1
            first, at = at + 1, at + 1 + (length | data[at] << shift)
            if at > len(data):
                raise IndexError
            if start:
                yield parse(data[first:at])
        except (IndexError, DecodeError):
            raise InputError(
                f"this Chakra trace is cut off or damaged at byte {start:,}", path
            ) from None


def _parse(path: Path, rank: int) -> Graph:
    rows, links, ids, communications = array("q"), array("Q"), array("Q"), {}
    names: dict[bytes, int] = {}
    resources: dict[Any, int] = {}
    odd_types = set()
    for index, node in enumerate(_messages(path)):
        own = {
            _WANTED[a.name]: getattr(a, a.WhichOneof("value") or "int32")
            for a in node.attributes
            if a.name in _WANTED
        }
        kind, work = node.type, Work.HOST if own.get("is_cpu_op") else Work.GPU
        # The host's side of a collective has no size, and its kernel has a node of its own.
        if _SEND <= kind <= _COLLECTIVE and (work == Work.GPU or "comm_size" in own):
            work = {_SEND: Work.SEND, _RECEIVE: Work.RECEIVE, _COLLECTIVE: Work.COLLECTIVE}[kind]
            communications[index] = own | {"type": kind, "id": node.id}
        elif kind > _COLLECTIVE:
            odd_types.add(kind)
        sizes = own.get("num_ops", 0), own.get("tensor_size", 0)
        if node.duration_us > LONGEST_PS // 10**6 or not all(
            isinstance(n, int) and 0 <= n < 1 << 63 for n in sizes
        ):
            raise InputError(
                f"rank {rank}, node {node.id}: its duration or size is impossible", path
            )
        resource = resources.setdefault((work, own.get("stream", own.get("tid"))), len(resources))
        rows.extend(
            (
                work,
                names.setdefault(node.name, len(names)),
                resource,
                node.duration_us * 1000,
                *sizes,
            )
        )
        ids.append(node.id)
        for is_data, parents in enumerate((node.control, node.data)):
            for parent in parents:
                links.extend((parent, index, is_data))
    if not ids:
        raise InputError("this Chakra trace has no nodes", path)
    nodes = np.frombuffer(rows, NODE)
    notes = [
        f"Nodes of the unknown type {kind} are replayed as compute." for kind in sorted(odd_types)
    ]
    edges = _edges(
        np.array(ids), np.array(links).reshape(-1, 3), nodes["work"] == Work.HOST, path, rank, notes
    )
    order = _in_order(np.array(ids), edges, path, rank)
    places = order.argsort()
    placed = sorted((int(places[index]), own) for index, own in communications.items())
    return Graph(
        nodes[order], [name.decode(errors="replace") for name in names], places[edges],
        placed, notes,
    )  # fmt: skip


def _edges(
    ids: np.ndarray, links: np.ndarray, on_host: np.ndarray, path: Path, rank: int, notes: list[str]
) -> np.ndarray:
    order = ids.argsort()
    for repeated in ids[order][1:][np.diff(ids[order]) == 0]:
        raise InputError(f"rank {rank}: two nodes have the id {repeated}", path)
    parents = order[np.searchsorted(ids[order], links[:, 0]).clip(max=len(ids) - 1)]
    is_absent = ids[parents] != links[:, 0]
    for parent, child, _ in links[is_absent & (links[:, 2] > 0)]:
        raise InputError(
            f"rank {rank}, node {ids[child]}: it needs the data of node {parent}, which is missing",
            path,
        )
    for parent, child, _ in links[is_absent][:1]:
        notes.append(
            f"{is_absent.sum():,} control dependencies of rank {rank} are on nodes that it lacks, and are "
            f"taken as met; the first is of node {ids[child]} on {parent}."
        )
    parents, (_, children, is_data) = parents[~is_absent], links[~is_absent].astype(np.int64).T
    # Converters give operators control parents that only enclose them, or that they launch.
    of_host = on_host[parents] | on_host[children]
    closes = of_host & (is_data == 0) & _are_in_cycles(parents, children, len(ids))
    for child in children[closes][:1]:
        notes.append(
            f"{closes.sum():,} control dependencies of rank {rank}'s host operators would close cycles, "
            f"and are taken as met; the first is of node {ids[child]}."
        )
    pairs = np.unique((parents * len(ids) + children)[~closes])
    return np.transpose(np.divmod(pairs, len(ids)))


def _are_in_cycles(parents: np.ndarray, children: np.ndarray, nodes: int) -> np.ndarray:
    if (parents < children).all():
        return np.zeros(len(parents), bool)
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    graph = csr_array((np.ones(len(parents)), (parents, children)), shape=(nodes, nodes))
    parts = connected_components(graph, connection="strong")[1]
    return parts[parents] == parts[children]


def _in_order(ids: np.ndarray, edges: np.ndarray, path: Path, rank: int) -> np.ndarray:
    """Parents before children, and otherwise as in the file."""
    if (edges[:, 0] < edges[:, 1]).all():
        return np.arange(len(ids))
    firsts, children = (
        np.searchsorted(edges[:, 0], np.arange(len(ids) + 1)).tolist(),
        edges[:, 1].tolist(),
    )
    waits = np.bincount(edges[:, 1], minlength=len(ids)).tolist()
    ready, order = [node for node, count in enumerate(waits) if not count], []
    while ready:
        order.append(node := heapq.heappop(ready))
        for child in children[firsts[node] : firsts[node + 1]]:
            waits[child] -= 1
            if not waits[child]:
                heapq.heappush(ready, child)
    if len(order) < len(ids):
        stuck = {child: parent for parent, child in edges.tolist() if waits[parent]}
        node, seen = next(iter(stuck)), set()
        while node not in seen:
            seen.add(node)
            node = stuck[node]
        raise InputError(
            f"rank {rank}, node {ids[node]}: it depends on itself, through node {ids[stuck[node]]}",
            path,
        )
    return np.array(order)
