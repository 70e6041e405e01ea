"""Small systems and short cuts that many tests share."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the ../shared data folder")

LINK = {"bandwidth": "400Gb/s", "latency": "1us", "payload": "4096B", "header": "64B"}
PACKET_PS = 83_200
LATENCY_PS = 1_000_000


def system(gpus, topology=None, link=None, gpu=None, **switch):
    network = {"topology": topology or {"kind": "switch"}, "link": LINK | (link or {})}
    return {"gpus": gpus, "gpu": gpu or {}, "network": network | {"switch": switch or None}}


def fabric(gpus, topology=None, switch=None, links=None, **network):
    """A system with more keys for its network, and any changes to its links."""
    machine = system(gpus, topology, **(switch or {}))
    return machine | {"network": machine["network"] | network, "links": links}


def server(gpus=1, link=None, topology=None, **host):
    """On PCIe 4, with memory to spare."""
    node = {"gpus": gpus, "topology": {"kind": "pcie", **(topology or {})}}
    node["link"] = {"preset": "pcie4"} | (link or {})
    return {"node": node, "host": {"memory": {"preset": "hbm2"}} | host}


def dragonfly(each, size, global_links, **more):
    counts = {"gpus_per_switch": each, "switches_per_group": size, "global_links": global_links}
    return {"kind": "dragonfly", **counts, **more}


def delivers_all(result):
    figures = result.summary()
    is_whole = figures["payload_bytes_sent"] == figures["payload_bytes_delivered"] > 0
    return figures["status"] == "complete" and is_whole


def cables(*rows):
    """An explicit topology, from rows of two ends and any link settings."""
    links = [{"from": a, "to": b, **(more[0] if more else {})} for a, b, *more in rows]
    return {"kind": "links", "links": links}


def ring(gpus):
    return cables(*((gpu, (gpu + 1) % gpus) for gpu in range(gpus)))


def program(*lanes, **more):
    """A program step, from rows of a GPU and its ops."""
    return {"kind": "program", "lanes": [{"gpu": g, "ops": ops} for g, *ops in lanes], **more}


def read(source, size, **more):
    return {"read": {"from": source, "size": size, **more}}


def write(to, size, flag=None):
    return {"write": {"to": to, "size": size, "flag": flag}}


def collective(op, size, **more):
    return {"kind": "collective", "op": op, "size": size, **more}


def experiment(system, *steps, fidelity="auto", **more):
    return {"system": system, "workload": list(steps), "simulation": {"fidelity": fidelity}, **more}


def save(config, path):
    path.write_text(json.dumps(config, indent=1, default=str))  # JSON is YAML
    return path


def command_line(*arguments):
    return [sys.executable, "-m", "eidola_par", *map(str, arguments)]


def eidola(*arguments, launcher=(), **options):
    command = [*launcher, *command_line(*arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
