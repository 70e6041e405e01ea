"""What `check` shows: the size of a plan, and how many ranks are worth asking for."""

import math
from typing import Any

import numpy as np

from eidola_par.plan import MESSAGE_EVENTS, Plan, split_over
from eidola_par.results.store import MEMORY_BYTES
from eidola_par.topology import scaling
from eidola_par.topology.partition import Partition

_PROGRAM_BYTES = 170 << 20  # Python, its libraries and the compiled loop
_PORT_BYTES = 6000  # with its counters, and the packets and credits of a busy link
_MESSAGE_COST = 2 * MESSAGE_EVENTS  # in events of the fabric, which take half as long
_WORTH_DOUBLING = 1.3


def estimate(plan: Plan) -> dict[str, Any]:
    ranks, trains = len(plan.partition.load), plan.load.link_trains(plan.resolution.train_packets)
    events = 2 * trains.sum() + _MESSAGE_COST * plan.load.traffic["count"].sum()
    fewer = [1 << power for power in range((ranks - 1).bit_length())]
    splits = [*(split_over(plan.topology, plan.program, trains, n) for n in fewer), plan.partition]
    rows = [_scaling(plan, split, trains, max(events, 1)) for split in splits]
    advised = rows[0]
    for row in rows:
        gain = _WORTH_DOUBLING ** math.log2(row["ranks"] / advised["ranks"])
        advised = row if row["speed_up"] > gain * advised["speed_up"] else advised
    return {
        "gpus": plan.topology.gpus,
        "switches": len(plan.topology.nodes) - plan.topology.eidolons,
        "links": len(plan.topology.links),
        "collective_calls": len(plan.program.calls),
        "payload_bytes": round(plan.load.payload_bytes),
        "packet_hops": round(plan.load.hops(1)),
        "fidelity": plan.resolution.fidelity,
        "train_packets": int(plan.resolution.train_packets.max(initial=1)),
        "events": math.ceil(events),
        "simulate_s": float(events * scaling.EVENT_S),
        **rows[-1],
        "scaling": rows,
        "advised_ranks": advised["ranks"],
        "notes": plan.notes,
    }


def _scaling(plan: Plan, split: Partition, trains: np.ndarray, events: float) -> dict[str, Any]:
    ranks, links, shares = len(split.load), plan.topology.links, split.load / split.load.sum()
    times_s = events * shares * scaling.EVENT_S + 4 * split.crossing * scaling.CROSSING_S
    if split.lookahead_ps:
        # The busiest link sets the least length of the run, and sparse trains skip windows.
        busy_ps = (plan.load.wire_bytes / links["bytes_per_s"]).max(initial=0) * 1e12
        windows = min(busy_ps / split.lookahead_ps, 4 * trains.max(initial=0))
        times_s += windows * scaling.window_s(np.array(list(map(len, split.neighbours))), ranks)
    ports = np.bincount(split.owner[links["source"]], minlength=ranks).max()
    rows_bytes = min(2 * MEMORY_BYTES, 128 * plan.load.traffic["count"].sum() * shares.max())
    code_bytes = plan.program.instructions.nbytes + plan.program.constants.nbytes
    return {
        "ranks": ranks,
        "lookahead_us": split.lookahead_ps and split.lookahead_ps / 1e6,
        "imbalance": split.imbalance,
        "cut_share": split.cut_share,
        "memory_bytes": int(
            _PROGRAM_BYTES + _PORT_BYTES * ports + rows_bytes + code_bytes * shares.max()
        )
        >> 20
        << 20,
        "speed_up": float(events * scaling.EVENT_S / times_s.max()),
    }
