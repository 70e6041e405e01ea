"""What a program's traffic is expected to put on each link."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eidola_par.topology.graph import Topology
from eidola_par.topology.paths import walk
from eidola_par.topology.routes import wire_bytes


@dataclass
class Load:
    """An estimate: large all-to-alls are sampled."""

    traffic: np.ndarray
    packets: np.ndarray  # of one message, by row of the traffic
    first_link: np.ndarray  # the same
    rows: np.ndarray  # a row of the traffic for each hop,
    links: np.ndarray  # and the link that it crosses
    wire_bytes: np.ndarray  # by link

    @property
    def payload_bytes(self) -> float:
        return float((self.traffic["bytes"] * self.traffic["count"]).sum())

    def starting_on(self, links: np.ndarray) -> "Load":
        """The traffic whose first link is among some."""
        own = links[self.first_link]
        hops, rows = own[self.rows], own.cumsum() - 1
        return Load(
            self.traffic[own], self.packets[own], self.first_link[own], rows[self.rows[hops]],
            self.links[hops], self.wire_bytes,
        )  # fmt: skip

    def link_trains(self, train_packets: Any) -> np.ndarray:
        """The trains that cross each link, given the longest that each link starts."""
        longest = np.broadcast_to(train_packets, self.wire_bytes.shape)[self.first_link]
        trains = -(-self.packets // longest) * self.traffic["count"]
        return np.bincount(self.links, trains[self.rows], len(self.wire_bytes))

    def hops(self, train_packets: Any) -> float:
        return float(self.link_trains(train_packets).sum())


def expected_load(topology: Topology, traffic: np.ndarray, seed: int) -> Load:
    hops = list(walk(topology, seed, traffic["source"], traffic["target"], traffic["tag"]))
    none = np.zeros(0, np.int64)
    rows, links = (np.concatenate(column) for column in zip((none, none), *hops, strict=True))
    first_link = links[: len(traffic)]
    payload_bytes = topology.links["payload_bytes"][first_link]
    packets = np.maximum(1, -(-traffic["bytes"] // payload_bytes))
    framing = {n: topology.links[n][links] for n in ("payload_bytes", "header_bytes", "flit_bytes")}
    each_bytes = wire_bytes(framing, (traffic["bytes"] // packets)[rows])
    carried = np.bincount(
        links, each_bytes * (packets * traffic["count"])[rows], len(topology.links)
    )
    return Load(traffic, packets, first_link, rows, links, carried)
