"""The htsim scenarios: a folder of `.topo` and `.cm` files, as experiments."""

from pathlib import Path

SCENARIOS = {
    "a": (128, "perm_128_16MiB.cm"),
    "b": (1024, "perm_1024_4MiB.cm"),
    "c": (128, "a2a_128_256KiB.cm.gz"),
    "d": (128, "incast_128_64to1_4MiB.cm"),
    "e": (128, "ring_allreduce_128_64MiB.cm.gz"),
    "f": (8192, "perm_8192_1MiB.cm.gz"),
    "4KiB": (128, "single_128_4KiB.cm"),
    "4MiB": (128, "single_128_4MiB.cm"),
}


def files(folder: Path, name: str) -> tuple[int, Path, Path]:
    hosts, matrix = SCENARIOS[name]
    return hosts, folder.resolve() / f"fat_tree_{hosts}_400G.topo", folder.resolve() / matrix


def scenario(folder: Path, name: str, fidelity: str) -> dict:
    _, topology, matrix = files(folder, name)
    return {
        "system": {"network": {"topology": {"kind": "file", "path": str(topology)}}},
        "workload": [{"kind": "flows", "path": str(matrix)}],
        "simulation": {"fidelity": fidelity},
    }
