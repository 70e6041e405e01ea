"""The XML in which NCCL and RCCL describe one server."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from eidola_par.config.files import read_text
from eidola_par.config.system import Fabric
from eidola_par.config.units import format_rate, format_time
from eidola_par.errors import InputError, SettingError
from eidola_par.topology.graph import Topology, Wiring
from eidola_par.topology.shortest import route_by_shortest_paths

_LARGEST_BYTES, _DEEPEST = 1 << 22, 40
_GPU_CLASSES, _ADAPTER_CLASSES = ("0x0300", "0x0302", "0x0380", "0x1200"), ("0x0200", "0x0207")
_NVSWITCH_CLASS, _NVSWITCH = "0x0680", "nvswitch"
_USUAL_LATENCY_PS = 1_000_000
# GB/s of one link each way, by `sm` or `gcn`, from stas00/ml-engineering.
_LINK_GBS: dict[str, dict[str, float]] = {
    "nvlink": {"70": 25, "80": 25, "90": 25, "100": 50, "103": 50},
    "xgmi": {"90a": 50, "910": 50, "940": 64, "941": 64, "942": 64, "950": 76.5},
}


@dataclass
class _Device:
    element: ElementTree.Element
    parent: str
    name: str = ""


class NcclFile:
    sets: tuple[str, ...] = ()

    def __init__(self, path: Path, has_own_bandwidth: bool) -> None:
        self.path, self.has_own_bandwidth = path, has_own_bandwidth
        try:
            self.root = ElementTree.fromstring(read_text(path, _LARGEST_BYTES).strip())
        except ElementTree.ParseError as error:
            raise InputError(f"not valid XML: {error}", path, error.position[0]) from None
        self.devices: list[_Device] = []  # GPUs, and the bridges above them
        self.cpus = [f"cpu{index}" for index in range(len(self.root.findall("cpu")))]
        found = [
            gpu
            for cpu, name in zip(self.root.findall("cpu"), self.cpus, strict=True)
            for gpu in self._descend(cpu, name, 0)
        ]
        if not found:
            raise InputError("no `pci` element under a `cpu` is a GPU", path)
        described = [device.element.find("gpu") for device in found]
        numbers = [-1 if gpu is None else self._whole(gpu, "dev") for gpu in described]
        self.gpu_devices = [found[index] for index in np.argsort(numbers, kind="stable")]
        self.gpus = len(found)
        for number, device in enumerate(self.gpu_devices):
            device.name = f"gpu{number}"

    def _descend(self, above: ElementTree.Element, name: str, depth: int) -> list[_Device]:
        """The GPUs below an element."""
        if depth > _DEEPEST:
            raise InputError(f"nested past the limit of {_DEEPEST} levels", self.path)
        gpus = []
        for element in above.findall("pci"):
            self.devices.append(device := _Device(element, name, f"bridge{len(self.devices)}"))
            is_gpu = element.find("gpu") is not None or _class_of(element) in _GPU_CLASSES
            below = [device] if is_gpu else self._descend(element, device.name, depth + 1)
            if not below:
                self.devices.pop()
            gpus += below
        return gpus

    def _whole(self, element: ElementTree.Element, key: str) -> int:
        if not re.fullmatch(r"\d{1,12}", text := element.get(key, "").strip()):
            raise InputError(
                f"<{element.tag}> needs a whole number as {key}, not {text!r}", self.path
            )
        return int(text)

    def build(self, gpus: int, fabric: Fabric) -> Topology:
        cables, notes = self._gpu_links(fabric)
        if not self._joins_all(cables):
            cables |= self._pcie_links(notes)
        wiring, absent = Wiring(gpus), {device.name for device in self.gpu_devices[gpus:]}
        cables = {ends: rate for ends, rate in cables.items() if not absent & set(ends)}
        names = list(dict.fromkeys(n for ends in cables for n in ends if not n.startswith("gpu")))
        wiring.add_switches(names, 1, fabric.switch)
        if not names and len(cables) == gpus * (gpus - 1) // 2:
            wiring.nodes["mesh"] = 0
        ids = {name: number for number, name in enumerate(wiring.names)}
        latency_ps = fabric.link.latency_ps or _USUAL_LATENCY_PS
        for (start, end), bytes_per_s in cables.items():
            link = fabric.link.model_copy(
                update={"bytes_per_s": bytes_per_s, "latency_ps": latency_ps}
            )
            wiring.connect(
                ids[start], ids[end], link, fabric.switch, (fabric.switch.buffer_bytes,) * 2
            )
        topology = route_by_shortest_paths(wiring)
        topology.notes += [
            *notes,
            f"It has no latencies, so links take {format_time(latency_ps)}.",
            self._adapters(),
        ]
        return topology

    def _gpu_links(self, fabric: Fabric) -> tuple[dict[tuple[str, str], int], list[str]]:
        """Parallel links, and all NVSwitches, are one: packets are striped over them."""
        by_bus = {d.element.get("busid", "").lower(): d.name for d in self.gpu_devices}
        rates, notes = Counter[tuple[str, str]](), dict[str, None]()
        for device in self.gpu_devices:
            for gpu in device.element.findall("gpu"):
                for link in (link for link in gpu if link.tag in _LINK_GBS):
                    is_switched = link.get("tclass", "").startswith(_NVSWITCH_CLASS)
                    peer = _NVSWITCH if is_switched else by_bus.get(link.get("target", "").lower())
                    if peer and peer != device.name:  # or else a CPU, or a GPU of another job
                        each = self._link_rate(link.tag, gpu, fabric)
                        rates[device.name, peer] += each * self._whole(link, "count")
                        notes[
                            f"It counts {link.tag} links, which are taken to carry {format_rate(each)} each."
                        ] = None
        if self.has_own_bandwidth and not rates:
            raise SettingError(
                "this has no effect: the file has only PCIe links", "link", "bandwidth"
            )
        return {(min(ends), max(ends)): rate for ends, rate in rates.items() if rate}, list(notes)

    def _link_rate(self, kind: str, gpu: ElementTree.Element, fabric: Fabric) -> int:
        if self.has_own_bandwidth and fabric.link.bytes_per_s:
            return fabric.link.bytes_per_s
        model = gpu.get("sm" if kind == "nvlink" else "gcn", "").removeprefix("gfx")
        if model not in _LINK_GBS[kind]:
            cause = f"give the rate of one {kind} link of GPU {model!r}: {self.path.name} has none"
            raise SettingError(cause, "link", "bandwidth")
        return round(_LINK_GBS[kind][model] * 1e9)

    def _joins_all(self, cables: dict[tuple[str, str], int]) -> bool:
        reached = {"gpu0"}
        while more := {n for ends in cables if reached & set(ends) for n in ends} - reached:
            reached |= more
        return len(reached - {_NVSWITCH}) == self.gpus

    def _pcie_links(self, notes: list[str]) -> dict[tuple[str, str], int]:
        cables = {
            (device.name, device.parent): self._pcie_rate(device.element) for device in self.devices
        }
        fastest = max(cables.values())
        notes.append(
            "Its NVLink or xGMI links do not join all GPUs, so its PCIe tree does; links between "
            f"CPUs are taken to carry {format_rate(fastest)}."
        )
        return cables | {(a, b): fastest for a in self.cpus for b in self.cpus if a < b}

    def _pcie_rate(self, element: ElementTree.Element) -> int:
        speed = re.match(r"\s*(\d{1,3}(\.\d+)?)\s*GT/s", element.get("link_speed", ""))
        if not speed or not float(speed[1]) or not self._whole(element, "link_width"):
            cause = f"PCIe device {element.get('busid')} needs a link_speed, like 16 GT/s, and a link_width"
            raise InputError(cause, self.path)
        coding = 8 / 10 if float(speed[1]) < 8 else 128 / 130 if float(speed[1]) < 64 else 242 / 256
        return round(float(speed[1]) * 1e9 / 8 * coding * self._whole(element, "link_width"))

    def _adapters(self) -> str:
        count = len(list(self.root.iter("net"))) or sum(
            _class_of(element) in _ADAPTER_CLASSES for element in self.root.iter("pci")
        )
        return f"Its {count} network adapters are not used: `network` gives each GPU a port."


def _class_of(element: ElementTree.Element) -> str:
    return element.get("class", "")[:6].lower()
