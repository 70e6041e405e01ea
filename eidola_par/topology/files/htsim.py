"""htsim's `.topo` files, which describe fat trees."""

import re
from pathlib import Path

from eidola_par.config.fields import MOST_GPUS
from eidola_par.config.files import read_words
from eidola_par.config.system import Fabric
from eidola_par.errors import InputError, suggest
from eidola_par.topology.clos import Tier, clos
from eidola_par.topology.graph import Topology

_HEADER_KEYS = ("nodes", "tiers", "podsize")
_TIER_KEYS = (
    "downlink_speed_gbps", "downlink_latency_ns", "radix_down", "radix_up", "switch_latency_ns",
    "oversubscribed", "bundle", "queue_down", "queue_up",
)  # fmt: skip


class TopoFile:
    sets: tuple[str, ...] = ("bandwidth", "latency")

    def __init__(self, path: Path) -> None:
        self.path = path
        self._blocks: dict[int | None, dict[str, tuple[int, int]]] = {None: {}}
        tier = None
        for line, words in read_words(path):
            if len(words) != 2 or not re.fullmatch(r"\d{1,9}", words[1]):
                raise InputError("expected a key and a whole number, like `Nodes 128`", path, line)
            key, value = words[0], int(words[1])
            known = ("tier", *(_HEADER_KEYS if tier is None else _TIER_KEYS))
            if key not in known:
                raise InputError(f"unknown key {key!r}; {suggest(key, known)}", path, line)
            if key == "tier":
                tier = value
            block = self._blocks.setdefault(tier, {})
            if key in block:
                raise InputError(f"{key} is repeated (first on line {block[key][1]})", path, line)
            if value == 0 and key not in ("tier", "switch_latency_ns"):
                raise InputError(f"{key} must be above zero", path, line)
            block[key] = value, line
        self.gpus = self._get(None, "nodes")
        self._expect(self.gpus <= MOST_GPUS, None, "nodes", f"must be at most {MOST_GPUS:,}")

    def _get(self, tier: int | None, key: str, default: int | None = None) -> int:
        value = self._blocks.get(tier, {}).get(key, (default, 0))[0]
        if value is None:
            place = "the header" if tier is None else f"Tier {tier}"
            raise InputError(f"{place} lacks {key}; is the file cut off?", self.path)
        return value

    def _expect(self, holds: bool, tier: int | None, key: str, cause: str) -> None:
        if not holds:
            line = self._blocks[tier].get(key, (0, None))[1]
            raise InputError(f"{key} {cause}", self.path, line)

    def build(self, gpus: int, fabric: Fabric) -> Topology:
        count = self._get(None, "tiers")
        self._expect(count in (2, 3), None, "tiers", "must be 2 or 3")
        for number in self._blocks:
            self._expect((number or 0) < count, number, "tier", f"is past the {count} tiers")
        tiers = [self._tier(number, fabric) for number in range(count)]
        pod = tiers[0].down * tiers[1].down
        self._expect(self._get(None, "podsize") == pod, None, "podsize", f"must be {pod} here")
        room = pod * (tiers[2].down if count == 3 else 1)
        self._expect(self.gpus <= room, None, "nodes", f"is past the {room} that the tiers hold")
        return clos(gpus, tiers)

    def _tier(self, tier: int, fabric: Fabric) -> Tier:
        bundle = self._get(tier, "bundle", 1)
        down = self._get(tier, "radix_down")
        up = self._get(tier - 1, "radix_up") if tier else 1
        self._expect(down % bundle == up % bundle == 0, tier, "bundle", "must divide the radixes")
        link = {
            "bytes_per_s": self._get(tier, "downlink_speed_gbps") * 10**9 // 8,
            "latency_ps": self._get(tier, "downlink_latency_ns") * 1000,
        }
        # htsim queues at outputs and we buffer at inputs, so a tier's larger queue stands for both.
        queue_bytes = max(self._get(tier, "queue_down", 0), self._get(tier, "queue_up", 0))
        switch = {"buffer_bytes": queue_bytes or fabric.switch.buffer_bytes}
        if "switch_latency_ns" in self._blocks[tier]:
            switch["latency_ps"] = self._get(tier, "switch_latency_ns") * 1000
        return Tier(
            down // bundle, up // bundle, fabric.link.model_copy(update=link),
            fabric.switch.model_copy(update=switch), bundle,
        )  # fmt: skip
