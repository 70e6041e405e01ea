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

    @property
    def _hop_packets(self) -> np.ndarray:
        return (self.packets * self.traffic["count"])[self.rows]

    def usual_train(self, train_packets: np.ndarray) -> np.ndarray:
        """By link: the length of the train that a packet is part of, on average."""
        packets, count = self._hop_packets, len(self.wire_bytes)
        length = np.minimum(self.packets, train_packets[self.first_link])[self.rows]
        total = np.bincount(self.links, packets, count)
        return np.bincount(self.links, packets * length, count) / np.maximum(total, 1)

    def flows(self) -> np.ndarray:
        """By link: the pairs of GPUs that share it, where those that send little count for little."""
        pairs = self.traffic["source"] * (self.traffic["target"].max(initial=0) + 1)
        pair_of = np.unique(pairs + self.traffic["target"], return_inverse=True)[1]
        count = len(self.wire_bytes)
        flows, flow_of = np.unique(pair_of[self.rows] * count + self.links, return_inverse=True)
        packets = np.bincount(flow_of, self._hop_packets)
        sums, squares = (np.bincount(flows % count, packets**power, count) for power in (1, 2))
        return sums**2 / np.maximum(squares, 1)

    def forks(self) -> np.ndarray:
        """By link: whether its traffic parts at the far end."""
        order, count = np.argsort(self.rows, kind="stable"), len(self.wire_bytes)
        links, goes_on = self.links[order], np.diff(self.rows[order], append=-1) == 0
        turns = np.unique(links * (count + 1) + np.where(goes_on, np.roll(links, -1), count))
        return np.bincount(turns // (count + 1), minlength=count) > 1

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
