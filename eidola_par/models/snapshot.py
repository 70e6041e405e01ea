"""A rank's state in a form that any partition can load.

Every row belongs to a node, and refers only to rows of that node. So a row is stored with its
node's id, and a reference as the number of its target among that node's rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from eidola_par.engine import calendar, pools
from eidola_par.engine.state import zeros
from eidola_par.models import flags, meters
from eidola_par.models.records import NONE, Kind
from eidola_par.models.setup import POOLS, Share, numbered_by_owner
from eidola_par.workload.isa import REGISTERS

Snapshot = dict[str, np.ndarray]  # for each table its rows, and under `NAME.owner` their nodes

_FROM_PARTITION = {
    "ports": ("peer_unit", "peer_inlet", "node"),
    "gpus": ("unit",),
    "gates": ("first_state", "end_state"),
    "engines": ("first_line",),
}
_REFERENCES = {
    "channels": {"first": "queued", "last": "queued"},
    "queued": {"inlet": "inlets", "next": "queued"},
    "sources": {"first": "outgoing", "last": "outgoing", "serving": "outgoing"},
    "outgoing": {"gpu": "gpus", "next": "outgoing", "lane": "lanes"},
    "lanes": {"gpu": "gpus", "parent": "lanes", "next_waiter": "lanes"},
    "flags": {"gpu": "nodes", "first_waiter": "lanes", "last_waiter": "lanes"}
    | {"sender": "senders", "receiver": "receivers", "held": "queued"},
    "rounds": {"first": "senders", "last": "senders", "serving": "outgoing"},
    "senders": {"gpu": "gpus", "next": "senders", "first": "outgoing", "last": "outgoing"}
    | {"first_lost": "queued", "last_lost": "queued"},
    "engines": {"first": "outgoing", "last": "outgoing", "asking": "outgoing"},
    "receivers": {"gpu": "gpus"},
    "gpus": {"first_queued": "lanes", "last_queued": "lanes"},
    "memories": {"first": "accesses"},
    "accesses": {"gpu": "gpus", "lane": "lanes", "left": "accesses", "right": "accesses"},
    "access_trains": {"inlet": "inlets"},
    "inbox": {"inlet": "inlets", "row": "lanes"},
}


def _rows(share: Share, table: str) -> np.ndarray:
    array = getattr(share.state, table)
    if table == "bins":
        return array.reshape(share.state.metering["bins"], share.state.metering["meters"]).T
    return array.reshape(-1, REGISTERS) if table == "registers" else array


def _fixed_owners(share: Share) -> dict[str, np.ndarray]:
    """The node of each row of the tables that the plan sizes."""
    s, gpus = share.state, share.gpu_ids
    ports = share.inlet_nodes[: len(s.ports)]
    hosts = gpus[: len(s.engines)][s.engines["is_host"] > 0]
    channels = ports.repeat(s.run["channels_per_port"])
    meter_owners = np.concatenate(
        [
            own.repeat(len(counters))
            for _, counters, own in meters.blocks(ports, gpus, share.has_controls)
        ]
    )
    return {
        "ports": ports, "last_trains": ports, "channels": channels,
        "sources": channels[: len(s.sources)], "gpus": gpus, "memories": gpus,
        "gates": ports[: len(s.gates)], "pauses": channels[: len(s.pauses)],
        "engines": gpus[: len(s.engines)], "lines": hosts.repeat(len(s.lines) // max(len(hosts), 1)),
        "rounds": channels[: len(s.rounds)],
        "open_ramps" if s.metering["fixed_ps"] else "bins": meter_owners,
    }  # fmt: skip


def _references(table: str, rows: np.ndarray) -> Iterator[tuple[str, str, np.ndarray]]:
    for name, target in _REFERENCES.get(table, {}).items():
        is_lane_timer = rows["kind"] == Kind.LANE if (table, name) == ("inbox", "row") else None
        yield (
            name,
            target,
            np.arange(len(rows)) if is_lane_timer is None else np.flatnonzero(is_lane_timer),
        )


def take_snapshot(share: Share) -> Snapshot:
    """Between windows, after the exchange."""
    s = share.state
    owners = _fixed_owners(share)
    tables = {table: _rows(share, table).copy() for table in owners}
    numbers = {
        "inlets": numbered_by_owner(share.inlet_nodes),
        "gpus": np.zeros(len(s.gpus), int),
        "nodes": np.zeros(len(s.nodes), int),
    }
    for stack, members in POOLS.items():
        live, main = pools.rows_in_use(getattr(s, stack)), next(iter(members))
        rows = getattr(s, main)[live]
        owner = (
            share.inlet_nodes[rows["inlet"]] if main == "queued" else share.node_ids[rows["gpu"]]
        )
        numbers[main] = np.full(len(getattr(s, main)), NONE)
        numbers[main][live] = numbered_by_owner(owner)
        for table in members:
            tables[table], owners[table] = _rows(share, table)[live], owner
    tables["inbox"] = calendar.pending_events(s)
    owners["inbox"] = share.inlet_nodes[tables["inbox"]["inlet"]]
    for table, rows in tables.items():
        for name, target, chosen in _references(table, rows):
            # A field that is not in use may hold anything.
            old, known = rows[name][chosen], np.r_[numbers[target], NONE]
            rows[name][chosen] = known[np.where((old >= 0) & (old < len(known)), old, NONE)]
    return tables | {f"{table}.owner": owner for table, owner in owners.items()}


@dataclass
class _Places:
    """Finds the row of a node's n-th row."""

    owners: np.ndarray
    order: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.order = np.argsort(self.owners, kind="stable")

    def of(self, owners: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.owners[self.order], owners) + numbers
        return np.r_[self.order, NONE][
            np.where((numbers >= 0) & (places < len(self.order)), places, NONE)
        ]


def load_snapshots(
    share: Share, read: Callable[[int, str, np.ndarray], np.ndarray], doublings: list[int]
) -> None:
    """Takes this rank's rows from the snapshots of all ranks, into a fresh state.

    `read(rank, table, like)` gives a stored table; `doublings` is of each rank's counter bins.
    """
    s, fixed = share.state, _fixed_owners(share)
    pooled = [table for members in POOLS.values() for table in members]
    tables, owners = {}, {}
    for table in [*fixed, *pooled, "inbox"]:
        parts, own = [], []
        for rank, doubled in enumerate(doublings):
            owner = read(rank, f"{table}.owner", share.node_ids)
            chosen = np.flatnonzero(np.isin(owner, share.node_ids))
            rows = read(rank, table, _rows(share, table))[chosen]
            parts.append(_merged(rows, max(doublings) - doubled) if table == "bins" else rows)
            own.append(owner[chosen])
        tables[table], owners[table] = calendar.joined(parts), np.concatenate(own)

    places = {table: _Places(owner) for table, owner in (owners | fixed).items()}
    places |= {"inlets": _Places(share.inlet_nodes), "nodes": _Places(share.node_ids)}
    for table, rows in tables.items():
        for name, target, chosen in _references(table, rows):
            rows[name][chosen] = places[target].of(owners[table][chosen], rows[name][chosen])
    for table in fixed:
        own_rows, rows = _rows(share, table), tables[table]
        at = places[table].of(owners[table], numbered_by_owner(owners[table]))
        for name in _FROM_PARTITION.get(table, ()):
            rows[name] = own_rows[name][at]
        own_rows[at] = rows
    for stack, members in POOLS.items():
        pools.claim_first_rows(s, stack, len(tables[next(iter(members))]), *members)
        for table in members:
            _rows(share, table)[: len(tables[table])] = tables[table]
    flags.rehash(s)
    s.inbox = zeros(len(tables["inbox"]) + 1, s.inbox.dtype)
    s.inbox[:-1], s.calendar["inbox_count"] = tables["inbox"], len(tables["inbox"])
    s.metering["horizon_ps"] <<= max(doublings) - s.metering["doublings"]
    s.metering["doublings"] = max(doublings)


def _merged(bins: np.ndarray, doublings: int) -> np.ndarray:
    for _ in range(doublings):
        bins = np.c_[bins[:, ::2] + bins[:, 1::2], np.zeros_like(bins[:, ::2])]
    return bins
