"""Which format a topology file has."""

import re
from pathlib import Path
from typing import Protocol

from eidola_par.config.files import read_text
from eidola_par.config.system import Fabric
from eidola_par.errors import InputError
from eidola_par.topology.files.astra import AstraFile
from eidola_par.topology.files.htsim import TopoFile
from eidola_par.topology.files.nccl import NcclFile
from eidola_par.topology.files.ns3 import Ns3File
from eidola_par.topology.graph import Topology


class Described(Protocol):
    gpus: int
    sets: tuple[str, ...]  # the keys of `link` that the file's own values would overrule

    def build(self, gpus: int, fabric: Fabric) -> Topology:
        """For the first `gpus` of the file's."""


def open_topology(path: Path, has_own_bandwidth: bool) -> Described:
    text = re.sub(r"#[^\r\n]*", "", read_text(path)).strip().lower()
    if text.startswith("<"):
        return NcclFile(path, has_own_bandwidth)
    if re.search(r"\b(npus_count|topology)\W?\s*:", text):
        return AstraFile(path)
    if text[:1].isdecimal():
        return Ns3File(path)
    if re.search(r"^\s*(nodes|tiers|podsize)\b", text, re.MULTILINE):
        return TopoFile(path)
    cause = "this is not an htsim .topo, NCCL XML, ASTRA-sim network YAML or ns-3 topology file"
    raise InputError(cause, path, 1)
