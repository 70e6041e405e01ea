"""From the `system` section to one graph."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from eidola_par.config import shapes
from eidola_par.config.fields import MOST_GPUS
from eidola_par.config.settings import Experiment
from eidola_par.config.system import Fabric
from eidola_par.config.units import format_size
from eidola_par.errors import SettingError
from eidola_par.topology import clos, dragonfly, explicit, grids, optical, pcie
from eidola_par.topology.changes import change_links
from eidola_par.topology.graph import MOST_CHANNELS, NETWORK, Topology
from eidola_par.topology.joining import in_planes, join
from eidola_par.topology.protocols import choose_protocols, crosses_fabrics, round_trip_bytes
from eidola_par.topology.routes import wire_bytes


def build_topology(experiment: Experiment) -> Topology:
    system, topology = experiment.settings.system, _assemble(experiment)
    change_links(topology, system)
    if experiment.wrote("system", "recovery") and not len(topology.epochs_ps):
        raise SettingError("this has no effect: no link goes down", "system", "recovery")
    links = topology.links
    channels = links["levels"] * links["virtual_channels"]
    if crosses_fabrics(topology) or (
        system.host and (links["fabric"] == NETWORK).any()
    ):  # a packet keeps its channel, and climbs on
        inside = links["fabric"] != NETWORK
        links["levels"][inside] += -(-channels[~inside].max() // links["virtual_channels"][inside])
        with _under("node"):
            _check_buffers(links[inside], links["payload_bytes"].max())
    if (links["levels"] * links["virtual_channels"] > MOST_CHANNELS).any():
        cause = f"keeping these routes free of deadlock needs over {MOST_CHANNELS} virtual channels"
        raise SettingError(cause, "system")
    topology.protocols = choose_protocols(topology, system)
    if system.limits_reads and topology.protocols["connects"].any():
        cause = "this works only with credits, routing by flow and links that do not change"
        raise SettingError(cause, "system", *(["host"] if system.host else ["gpu", "reads"]))
    return topology


def _assemble(experiment: Experiment) -> Topology:
    system = experiment.settings.system
    node = _Blueprint(experiment, "node", system.node) if system.node else None
    network = _Blueprint(experiment, "network", system.network) if system.network else None
    per_server = (system.node.gpus or node.gpus) if node and system.node else None
    gpus = system.gpus or (network and network.gpus) or per_server
    if not gpus:
        raise SettingError("this key is missing", "system", "gpus")
    if gpus > MOST_GPUS:
        raise SettingError(f"{gpus:,} GPUs are past the limit of {MOST_GPUS:,}", "system")
    if not node:
        assert network
        return join([], network.build(gpus))

    if network and not per_server:
        raise SettingError("say how many GPUs a server has", "system", "node", "gpus")
    full, rest = divmod(gpus, per_server or gpus)
    node.per_server, node.is_joined = per_server, gpus > (per_server or gpus)
    servers = [node.build(per_server or gpus)] * full if full else []
    servers += [node.build(rest)] if rest else []
    if len(servers) == 1:
        if experiment.wrote("system", "network"):
            cause = f"this has no effect: all {gpus} GPUs are in one server"
            raise SettingError(cause, "system", "network")
        if experiment.wrote("system", "host", "nic"):
            raise SettingError("this has no effect with one server", "system", "host", "nic")
        return join(servers, None)
    if not network:
        raise SettingError(f"{len(servers)} servers need a `network` to join them", "system")
    ends = [len(server.adapters.nodes) if server.adapters else server.gpus for server in servers]
    network.per_server = ends[0]
    joining = network.build(sum(ends))
    if system.host:  # adapters have buffers, and a packet comes to them on any level
        into_ends = joining.links["target"] < joining.gpus
        joining.links["buffer_bytes"][into_ends] = network.fabric.switch.buffer_bytes
        joining.links["levels"] += servers[0].links["levels"].max()
    return join(servers, joining)


class _Blueprint:
    """How to build one fabric for any number of GPUs, and the number that it names, if any."""

    def __init__(self, experiment: Experiment, section: str, fabric: Fabric) -> None:
        self.experiment, self.section, self.fabric = experiment, section, fabric
        self.gpus: int | None = None
        self.per_server: int | None = None
        self.is_joined = False
        with _under(section):
            self._build = self._builder(fabric)

    def _builder(self, fabric: Fabric) -> Callable[[int], Topology]:
        match shape := fabric.topology:
            case shapes.FatTree():
                return lambda gpus: clos.fat_tree(gpus, shape, fabric, self.per_server)
            case shapes.Grid():
                self.gpus = grids.gpus_named(shape)
                return lambda gpus: grids.named_grid(gpus, shape, fabric, self.per_server)
            case shapes.Dragonfly():
                self.gpus = dragonfly.gpus_named(shape)
                return lambda gpus: dragonfly.dragonfly(gpus, shape, fabric)
            case shapes.Optical():
                self._refuse("an optical switch has `ports` instead", "planes")
                if self.section == "node":
                    raise SettingError("an optical switch must be the `network`", "topology")
                return lambda gpus: optical.optical(gpus, shape, fabric)
            case shapes.Pcie():
                self._refuse("a PCIe tree has one plane", "planes")
                if not (host := self.experiment.settings.system.host) or self.section != "node":
                    raise SettingError("a PCIe tree must be the `node`", "topology")
                return lambda gpus: pcie.pcie_server(
                    gpus, self.per_server or gpus, shape, fabric, host, self.is_joined
                )
            case shapes.FullMesh():
                self._refuse("a full mesh has no switches", "switch")
                return lambda gpus: grids.full_mesh(gpus, fabric)
            case shapes.LinkList():
                self.gpus = explicit.gpus_named(shape)
                return lambda gpus: explicit.link_list(gpus, shape, fabric)
            case shapes.TopologyFile():
                return self._from_file(shape, fabric)
        return lambda gpus: clos.one_switch(gpus, fabric)

    def _from_file(self, shape: shapes.TopologyFile, fabric: Fabric) -> Callable[[int], Topology]:
        from eidola_par.topology.files.formats import open_topology

        file = open_topology(shape.path, self._wrote("link", "bandwidth"))
        self.gpus = file.gpus
        for key in file.sets:
            self._refuse("the topology file sets it", "link", key)

        def build(gpus: int) -> Topology:
            if gpus > file.gpus:
                cause = f"this file has room for {file.gpus} GPUs, not {gpus}"
                raise SettingError(cause, "topology", "path")
            topology = file.build(gpus, fabric)
            if fabric.given_routing == "dimension_order" and not hasattr(file, "dimensions"):
                raise SettingError("this file has no dimensions", "routing")
            topology.notes = [" ".join([_framing(shape, fabric, topology.links), *topology.notes])]
            return topology

        return build

    def build(self, gpus: int) -> Topology:
        with _under(self.section):
            topology = self._build(gpus)
            _check_buffers(topology.links, topology.links["payload_bytes"].max(initial=1))
            if len(topology.nodes) == gpus and self.fabric.switch.forwarding != "store":
                self._refuse("GPUs store what they forward", "switch", "forwarding")
            return in_planes(topology, self.fabric.planes) if self.fabric.planes > 1 else topology

    def _wrote(self, *key: str) -> bool:
        return self.experiment.wrote("system", self.section, *key)

    def _refuse(self, reason: str, *key: str) -> None:
        if self._wrote(*key):
            raise SettingError(f"this has no effect: {reason}", *key)


@contextmanager
def _under(section: str) -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        raise error.under("system", section) from None


def _framing(shape: shapes.TopologyFile, fabric: Fabric, links: np.ndarray) -> str:
    link, buffer_bytes = fabric.link, fabric.switch.buffer_bytes
    text = (
        f"{shape.path.name} has no framing, so packets carry {link.payload_bytes} B with a "
        f"{link.header_bytes} B header; where it sets no queue, input buffers hold "
        f"{format_size(buffer_bytes)}."
    )
    links = links[links["buffer_bytes"] > 0]
    in_flight_bytes = round_trip_bytes(links)
    if (in_flight_bytes > links["buffer_bytes"]).any():
        text += (
            f" That is less than a link's round trip of {format_size(in_flight_bytes.max())}, and "
            "slows even a lone flow; see switch.buffer."
        )
    return text


def _check_buffers(links: np.ndarray, payload_bytes: int) -> None:
    links = links[links["buffer_bytes"] > 0]
    needed_bytes = wire_bytes(links, payload_bytes) * links["virtual_channels"]
    if (links["buffer_bytes"] < needed_bytes).any():
        cause = f"a buffer must hold a packet for each virtual channel: {needed_bytes.max()} B"
        raise SettingError(cause, "switch", "buffer")
