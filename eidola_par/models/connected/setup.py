"""A rank's share of the state of connected fabrics. It is empty if there is none."""

from typing import Any

import numpy as np

from eidola_par.engine.state import table, zeros
from eidola_par.models.connected.records import GATE, HOLD_BYTES, PAUSE, PORT_STATE
from eidola_par.models.records import NONE, SOURCE, byte_times
from eidola_par.topology.graph import Topology
from eidola_par.topology.protocols import Flow, pause_thresholds

# The R2 sequence and the golden ratio, in 31 bits: tiers that step by these choose independently.
_SPRAY_STEPS = (np.array([0.618033989, 0.754877666, 0.569840291, 0.414213562]) * 2**31).astype(
    int
) | 1


def spray_steps(topology: Topology, node_ids: np.ndarray) -> np.ndarray:
    return _SPRAY_STEPS[topology.nodes["tier"][node_ids] % len(_SPRAY_STEPS)]


def gates(
    topology: Topology, link_ids: np.ndarray, channels: np.ndarray, per_port: int
) -> dict[str, Any]:
    """Also frees the `channels` that credit does not govern, and darkens circuits."""
    link_ids = link_ids[: len(link_ids) * topology.protocols["connects"].any()]
    links, rows = topology.links[link_ids], topology.link_protocols()[link_ids]
    protocols, inputs = topology.protocols[rows], topology.links[links["reverse"]]
    pause_bytes, resume_bytes, _ = pause_thresholds(protocols, inputs)
    is_clocked = (protocols["flow"] == Flow.PFC) | (links["is_circuit"] > 0)
    own = channels[: len(links) * per_port].reshape(-1, per_port)
    is_free = (protocols["flow"] != Flow.CREDIT) | (links["buffer_bytes"] == 0)
    own["credit_bytes"][is_free] = HOLD_BYTES // 2
    own["credit_bytes"][links["is_circuit"] > 0] -= HOLD_BYTES

    states = topology.link_states[np.isin(topology.link_states["link"], link_ids)]
    is_down = states["bytes_per_s"] == 0
    rates = np.where(is_down, topology.links["bytes_per_s"][states["link"]], states["bytes_per_s"])
    sources = int((links["source"] < topology.gpus).sum()) * per_port
    return {
        **({"connections": zeros(0, np.int64)} if topology.protocols["connects"].any() else {}),
        "protocols": topology.protocols,
        "gates": table(
            GATE, len(links), protocol=rows, connects=protocols["connects"], is_clocked=is_clocked,
            is_circuit=links["is_circuit"], faces_gpu=links["target"] < topology.gpus,
            channels=links["levels"] * links["virtual_channels"], resume_bytes=resume_bytes,
            pause_bytes=pause_bytes * (protocols["flow"] == Flow.PFC) * (inputs["buffer_bytes"] > 0),
            first_state=np.searchsorted(states["link"], link_ids),
            end_state=np.searchsorted(states["link"], link_ids, "right"),
        ),
        "pauses": zeros(len(links) * per_port, PAUSE),
        "rounds": table(SOURCE, sources, first=NONE, serving=NONE),
        "port_states": table(
            PORT_STATE, len(states), from_ps=states["from_ps"], is_down=is_down, **byte_times(rates)
        ),
        "epochs_ps": topology.epochs_ps,
        "reroutes": topology.reroutes.ravel(),
    }  # fmt: skip
