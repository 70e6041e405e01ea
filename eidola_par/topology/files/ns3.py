"""The topology text of ns-3 (HPCC, ASTRA-sim) and SimAI: counts, switches, and a line a link."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from eidola_par.config.fields import MOST_GPUS
from eidola_par.config.files import read_words
from eidola_par.config.shapes import Link
from eidola_par.config.system import Fabric
from eidola_par.errors import InputError, SettingError
from eidola_par.topology.graph import Topology, Wiring
from eidola_par.topology.shortest import route_by_shortest_paths

_MOST_NODES = 4 * MOST_GPUS


class Ns3File:
    sets: tuple[str, ...] = ("bandwidth", "latency")

    def __init__(self, path: Path) -> None:
        self.path, lines = path, read_words(path, keep_case=True)
        self.line, header = next(lines)
        self.per_server = nvswitches = 0
        if len(header) == 6:
            nodes, self.per_server, nvswitches, switches, links = self._numbers(header[:5])
        elif len(header) == 3:
            nodes, switches, links = self._numbers(header)
        else:
            raise self._fault("expected the counts of nodes, switches and links, or SimAI's header")
        if nodes > _MOST_NODES:
            raise self._fault(f"past the limit of {_MOST_NODES:,} nodes")
        self.nodes, self.switches = nodes, []
        if count := switches + nvswitches:
            self.line, words = next(lines, (self.line, []))
            self.switches = self._numbers(words, nodes)
            if not len(self.switches) == len(set(self.switches)) == count:
                raise self._fault(f"expected the numbers of {count} different switches")
        self.gpus = nodes - count
        if self.gpus < 1:
            raise self._fault("every node is a switch")

        self.cables: dict[Link, list[list[int]]] = defaultdict(list)
        self.has_errors, known = False, dict[tuple[str, str], Link]()
        for self.line, words in lines:
            if len(words) != 5 or not re.fullmatch(r"\d*\.?\d+(e-?\d+)?", words[4].lower()):
                raise self._fault("expected two nodes, a rate, a delay and an error rate")
            if len(set(ends := self._numbers(words[:2], nodes))) == 1:
                raise self._fault("a link must join two different nodes")
            if (key := (words[2], words[3])) not in known:
                known[key] = self._link(*key)
            self.cables[known[key]].append(ends)
            self.has_errors |= float(words[4]) > 0
        if (found := sum(map(len, self.cables.values()))) != links:
            raise self._fault(f"the header counts {links} links, but {found} follow it")

    def _fault(self, cause: str) -> InputError:
        return InputError(cause, self.path, self.line)

    def _numbers(self, words: list[str], end: int = 10**9) -> list[int]:
        for word in words:
            if not re.fullmatch(r"\d{1,9}", word) or int(word) >= end:
                raise self._fault(f"{word!r} is not a whole number below {end:,}")
        return list(map(int, words))

    def _link(self, rate: str, delay: str) -> Link:
        try:
            return Link.read(bandwidth=rate, latency=delay)
        except SettingError as error:
            raise self._fault(str(error)) from None

    def build(self, gpus: int, fabric: Fabric) -> Topology:
        wiring, ids = Wiring(gpus), np.full(self.nodes, -1)
        ids[np.delete(np.arange(self.nodes), self.switches)[:gpus]] = np.arange(gpus)
        names = [f"switch{number}" for number in self.switches]
        ids[self.switches] = wiring.add_switches(names, 1, fabric.switch)
        if self.per_server:
            wiring.nodes["server"][:gpus] = np.arange(gpus) // self.per_server
        for link, ends in self.cables.items():
            used = ids[ends][(ids[ends] >= 0).all(axis=1)]
            buffers = (fabric.switch.buffer_bytes,) * 2
            wiring.connect(used[:, 0], used[:, 1], link.over(fabric.link), fabric.switch, buffers)
        topology = route_by_shortest_paths(wiring)
        if self.has_errors:
            topology.notes.append("Its error rates are not simulated.")
        return topology
