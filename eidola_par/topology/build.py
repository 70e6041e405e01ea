"""From the `system` section to one graph."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from eidola_par.config.fields import MOST_GPUS
from eidola_par.config.settings import Experiment
from eidola_par.config.system import Fabric, FatTree, FullMesh, LinkList, TopologyFile
from eidola_par.errors import SettingError
from eidola_par.topology import clos, explicit, mesh
from eidola_par.topology.graph import Topology, join
from eidola_par.topology.htsim import TopoFile
from eidola_par.topology.overrides import change_links
from eidola_par.topology.routes import wire_bytes


def build_topology(experiment: Experiment) -> Topology:
    topology = _assemble(experiment)
    change_links(topology, experiment.settings.system.links)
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
        return join(gpus, [], network.build(gpus))

    if network and not per_server:
        raise SettingError("say how many GPUs a server has", "system", "node", "gpus")
    full, rest = divmod(gpus, per_server or gpus)
    servers = [node.build(per_server or gpus)] * full if full else []
    servers += [node.build(rest)] if rest else []
    if len(servers) == 1:
        if experiment.wrote("system", "network"):
            cause = f"this has no effect: all {gpus} GPUs are in one server"
            raise SettingError(cause, "system", "network")
        return join(gpus, servers, None)
    if not network:
        raise SettingError(f"{len(servers)} servers need a `network` to join them", "system")
    network.per_server = per_server
    return join(gpus, servers, network.build(gpus))


class _Blueprint:
    """How to build one fabric for any number of GPUs, and the number that it names, if any."""

    def __init__(self, experiment: Experiment, section: str, fabric: Fabric) -> None:
        self.experiment, self.section = experiment, section
        self.gpus: int | None = None
        self.per_server: int | None = None
        self._build: Callable[[int], Topology]
        with self._own_keys():
            match shape := fabric.topology:
                case FatTree():
                    self._build = lambda gpus: clos.fat_tree(gpus, shape, fabric, self.per_server)
                case FullMesh():
                    self._refuse("a full mesh has no switches", "switch")
                    self._build = lambda gpus: mesh.full_mesh(gpus, fabric)
                case LinkList():
                    self.gpus = explicit.gpus_named(shape)
                    self._build = lambda gpus: explicit.link_list(gpus, shape, fabric)
                case TopologyFile():
                    for key in ("bandwidth", "latency"):
                        self._refuse("the topology file sets it", "link", key)
                    file = TopoFile(shape.path)
                    self.gpus = file.gpus
                    self._build = lambda gpus: file.build(gpus, fabric)
                case _:
                    self._build = lambda gpus: clos.one_switch(gpus, fabric)

    def build(self, gpus: int) -> Topology:
        with self._own_keys():
            topology = self._build(gpus)
            _check_buffers(topology)
        return topology

    def _refuse(self, reason: str, *key: str) -> None:
        if self.experiment.wrote("system", self.section, *key):
            raise SettingError(f"this has no effect: {reason}", *key)

    @contextmanager
    def _own_keys(self) -> Iterator[None]:
        try:
            yield
        except SettingError as error:
            raise error.under("system", self.section) from None


def _check_buffers(topology: Topology) -> None:
    links = topology.links[topology.links["buffer_bytes"] > 0]
    largest_payload = topology.links["payload_bytes"].max(initial=1)
    needed_bytes = wire_bytes(links, largest_payload) * links["virtual_channels"]
    if (links["buffer_bytes"] < needed_bytes).any():
        cause = f"a buffer must hold a packet for each virtual channel: {needed_bytes.max()} B"
        raise SettingError(cause, "switch", "buffer")
