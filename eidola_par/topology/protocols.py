"""A fabric's routing, flow control and congestion control, as numbers for the models."""

from enum import IntEnum, unique

import numpy as np

from eidola_par.config.control import Dcqcn, Ecn, Pfc, Window
from eidola_par.config.shapes import Dragonfly, FullMesh, Grid, OneSwitch, Optical, TopologyFile
from eidola_par.config.system import Fabric, System
from eidola_par.config.units import format_size
from eidola_par.errors import SettingError
from eidola_par.topology.graph import NETWORK, Topology
from eidola_par.topology.paths import unloaded_ps
from eidola_par.topology.routes import wire_bytes


@unique
class Routing(IntEnum):
    BY_FLOW = 0
    SPRAY = 1
    ADAPTIVE = 2
    VALIANT = 3
    UGAL = 4


@unique
class Flow(IntEnum):
    CREDIT = 0
    PFC = 1
    TRIM = 2


@unique
class Congestion(IntEnum):
    NONE = 0
    DCQCN = 1
    UEC = 2


# A fabric that `connects` numbers its packets, since it may reorder, lose or hold them back.
_WHOLE = (
    "connects", "routing", "flow", "congestion", "ports", "resend_ps", "pause_bytes", "resume_bytes",
    "queue_bytes", "ecn_least_bytes", "ecn_most_bytes", "notice_ps", "alpha_ps", "raise_ps",
    "window_bytes", "round_trip_ps", "target_ps",
)  # fmt: skip
PROTOCOL = np.dtype(
    [(name, "i8") for name in _WHOLE] + [(n, "f8") for n in ("ecn_chance", "gain", "raise_share")],
    align=True,
)
_USUAL_FLOW = {"none": "credit", "dcqcn": "pfc", "uec": "trim"}
_DCQCN_MARKS_FROM_S = 0.8e-6  # of queue; 40 kB at 400 Gb/s
_HEADROOM_PACKETS = 3  # one being sent at each end, and the one that passes the threshold
_SAMPLED_PAIRS = 256


def choose_protocols(topology: Topology, system: System) -> np.ndarray:
    protocols, rows = np.zeros(2, PROTOCOL), topology.link_protocols()
    for row, (section, fabric) in enumerate((("node", system.node), ("network", system.network))):
        if fabric and (rows == row).any():
            try:
                _fill(protocols[row], fabric, topology, topology.links[rows == row])
            except SettingError as error:
                raise error.under("system", section) from None
    protocols["resend_ps"] = system.recovery.resend_ps
    protocols["connects"][rows[topology.link_states["link"]]] = 1
    if crosses_fabrics(topology):  # trains must not reach a port that takes only packets
        protocols["connects"][1] |= protocols["connects"][0]
    return protocols


def crosses_fabrics(topology: Topology) -> bool:
    """Whether a packet can leave the network at one GPU and go on within its server."""
    links = topology.links
    forwarded = (
        (links["fabric"] == NETWORK)
        & (links["target"] < topology.gpus)
        & (links["buffer_bytes"] > 0)
    )
    return bool(
        links["fabric"].max(initial=NETWORK) > NETWORK
        and (topology.is_rail_only or forwarded.any())
    )


def _fill(protocol: np.void, fabric: Fabric, topology: Topology, links: np.ndarray) -> None:
    _check_routing(fabric)
    control, flow = fabric.congestion_control, _flow_control(fabric, links)
    routing = Routing.__members__.get(fabric.routing.upper(), Routing.BY_FLOW)
    congestion = Congestion[control.kind.upper()]
    protocol["routing"], protocol["flow"], protocol["congestion"] = routing, flow, congestion
    protocol["connects"] = any((routing, flow, congestion, links["is_circuit"].any()))
    protocol["ports"] = fabric.planes if routing else 1
    protocol["queue_bytes"] = buffer_bytes = fabric.switch.buffer_bytes
    if isinstance(pfc := fabric.flow_control, Pfc):
        protocol["pause_bytes"], protocol["resume_bytes"] = (
            pfc.pause_bytes or 0,
            pfc.resume_bytes or 0,
        )
    if flow == Flow.PFC:
        _check_pauses(protocol, links[links["buffer_bytes"] > 0])
    bytes_per_s = float(np.median(links["bytes_per_s"]))
    if isinstance(control, Dcqcn):
        least_bytes = min(_DCQCN_MARKS_FROM_S * bytes_per_s, buffer_bytes / 4)
        _set_marking(protocol, control.ecn, least_bytes, 10 * least_bytes, 0.2)
        for name in ("notice_ps", "alpha_ps", "raise_ps", "gain", "raise_share"):
            protocol[name] = getattr(control, name)
    if isinstance(control, Window):
        protocol["round_trip_ps"] = trip_ps = _round_trip_ps(topology, links)
        queue_bytes = min(buffer_bytes, trip_ps * bytes_per_s / 1e12)
        _set_marking(protocol, control.ecn, 0.2 * queue_bytes, 0.8 * queue_bytes, 1)
        protocol["target_ps"] = control.target_ps or 0.75 * queue_bytes * 1e12 / bytes_per_s
        protocol["window_bytes"] = control.window_bytes or 0


def _flow_control(fabric: Fabric, links: np.ndarray) -> Flow:
    control, given = fabric.congestion_control.kind, fabric.flow_control
    flow = Flow[(given.kind if given else _USUAL_FLOW[control]).upper()]
    if flow == Flow.TRIM and control != "uec":
        raise SettingError("trimming needs congestion_control: uec", "flow_control")
    if (flow != Flow.CREDIT or control != "none") and not links["buffer_bytes"].any():
        key = "flow_control" if given else "congestion_control"
        raise SettingError("this has no effect: nothing queues in this fabric", key)
    if flow == Flow.TRIM and isinstance(fabric.topology, Optical):
        raise SettingError("packets must wait for a circuit; use credit or pfc", "flow_control")
    return flow


def _set_marking(
    protocol: np.void, ecn: Ecn, least_bytes: float, most_bytes: float, chance: float
) -> None:
    """As the user says, or else as these."""
    protocol["ecn_least_bytes"] = least_bytes if ecn.least_bytes is None else ecn.least_bytes
    protocol["ecn_most_bytes"] = ecn.most_bytes or most_bytes
    protocol["ecn_chance"] = ecn.chance or chance
    if protocol["ecn_least_bytes"] > protocol["ecn_most_bytes"]:
        depths = (format_size(protocol[f"ecn_{end}_bytes"]) for end in ("least", "most"))
        raise SettingError(
            "`min` ({}) is above `max` ({})".format(*depths), "congestion_control", "ecn"
        )


def _check_routing(fabric: Fabric) -> None:
    shape, routing = fabric.topology, fabric.given_routing
    if routing in ("valiant", "ugal") and not isinstance(shape, Dragonfly):
        raise SettingError(f"{routing} needs a dragonfly", "routing")
    if routing == "dimension_order" and not isinstance(shape, Grid | TopologyFile):
        raise SettingError("dimension_order needs a ring, torus, mesh or hyperx", "routing")
    has_one_path = isinstance(shape, OneSwitch | FullMesh | Optical) and fabric.planes == 1
    if routing in ("spray", "adaptive") and has_one_path:
        raise SettingError("this has no effect: one path joins any two GPUs", "routing")


def round_trip_bytes(links: np.ndarray) -> np.ndarray:
    return (2e-12 * links["latency_ps"] * links["bytes_per_s"]).round().astype(np.int64)


def pause_thresholds(protocols: np.ndarray, links: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each virtual channel of the buffers that these links fill: pause, resume and room."""
    packet_bytes = wire_bytes(links, links["payload_bytes"])
    in_flight_bytes = round_trip_bytes(links)
    room = (
        links["buffer_bytes"] // links["virtual_channels"]
        - in_flight_bytes
        - _HEADROOM_PACKETS * packet_bytes
    )
    pause = np.where(protocols["pause_bytes"], protocols["pause_bytes"], room)
    usual_resume = np.maximum(1, pause - 2 * packet_bytes)
    return pause, np.where(protocols["resume_bytes"], protocols["resume_bytes"], usual_resume), room


def _check_pauses(protocol: np.void, links: np.ndarray) -> None:
    pause, resume, room = pause_thresholds(np.array(protocol), links)
    if (short := np.maximum(pause, 1) - room).max() > 0:
        channels = links["virtual_channels"]
        needed = ((links["buffer_bytes"] // channels + short) * channels).max()
        cause = f"PFC needs {needed} B, to hold what is on its way when a pause is sent"
        raise SettingError(cause, "switch", "buffer")
    if (resume > pause).any():
        cause = f"this must be at most the depth that pauses, {pause.min()} B"
        raise SettingError(cause, "flow_control", "resume_below")


def _round_trip_ps(topology: Topology, links: np.ndarray) -> int:
    """Of a full packet and its acknowledgement, between far GPUs of an empty fabric."""
    own = links[links["fabric"] == links["fabric"][0]]
    gpus = np.unique(own["source"][own["source"] < topology.gpus])
    others = gpus[:: 1 + len(gpus) // _SAMPLED_PAIRS]
    firsts, size_bytes = np.full(len(others), gpus[0]), int(links["payload_bytes"].max())
    there_ps = unloaded_ps(topology, 0, firsts, others, 0, size_bytes)
    return max(1, int((there_ps + unloaded_ps(topology, 0, others, firsts, 0)).max()))
