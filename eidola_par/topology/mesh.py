"""A cable between every two GPUs."""

import numpy as np

from eidola_par.config.system import Fabric
from eidola_par.topology.graph import Topology, Wiring, check_link_count


def full_mesh(gpus: int, fabric: Fabric) -> Topology:
    check_link_count(gpus * (gpus - 1))
    wiring = Wiring(gpus)
    wiring.nodes["mesh"] = 0
    low, high = np.triu_indices(gpus, 1)
    link_to = np.zeros((gpus, gpus, 1), np.int64)
    link_to[low, high, 0] = wiring.connect(low, high, fabric.link, fabric.switch, (0, 0))
    link_to[high, low] = link_to[low, high] + 1
    if gpus > 1:
        wiring.route(np.arange(gpus), 0, gpus, 1, link_to)
    return wiring.finish()
