"""Times every command, workload, topology and transport at three sizes, and some very large runs.

python -m analysis.survey [--large]
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import eidola_par
from analysis.bench import measure
from analysis.megatron import megatron
from eidola_par.report.text import columns

LINK = {"bandwidth": "400Gb/s", "latency": "1us"}
TREE = {"kind": "fat_tree", "radix": 32}
EXCHANGE = {"kind": "collective", "op": "alltoall", "size": "1MiB"}
SIZES = (24, 72, 720)  # GPUs
COMMANDS = (
    "check x.yaml",
    "summary x.h5",
    "diff x.h5 api.h5",
    "report x.h5",
    "export x.h5 --format csv -o csv",
)


def on_network(gpus: int, step: dict = EXCHANGE, topology: dict = TREE, **network) -> dict:
    system = {"gpus": gpus, "network": {"topology": topology, "link": LINK, **network}}
    return {"system": system, "workload": [step]}


def on_preset(gpus: int, step: dict, preset: str = "dgx-h100") -> dict:
    return {"system": {"preset": preset, "gpus": gpus}, "workload": [step]}


def experiments(gpus: int) -> dict[str, dict]:
    reduce = {"kind": "collective", "op": "all_reduce", "size": "48MiB"}
    dragonfly = {
        "kind": "dragonfly",
        "gpus_per_switch": 4,
        "switches_per_group": 8,
        "global_links": 4,
    }
    optical = {"kind": "optical", "period": "50us", "dark": "5us", "gpus_per_switch": 8, "ports": 2}
    training = {"kind": "training", "model": {"preset": "gpt-22b"}, "batch": gpus // 2}
    inference = {"kind": "inference", "model": {"preset": "llama-70b"}, "parallel": {"tensor": 8}}
    kernel = {"kind": "kernel", "op": "gemv_all_reduce", "shape": {"m": 8192, "k": 8192}}
    updates = {"kind": "data_parallel", "iterations": 4, "compute": "1ms", "gradients": "8MiB"}
    traffic = {
        "kind": "traffic",
        "pattern": "uniform",
        "size": "16KiB",
        "load": 0.6,
        "duration": "100us",
    }
    return {
        "all-reduce": on_preset(gpus, reduce),
        "training": on_preset(gpus, training | {"parallel": {"tensor": 8, "pipeline": 3}}),
        "inference": on_preset(gpus, inference),
        "fused kernel": on_preset(gpus, kernel),
        "data parallel": on_preset(gpus, updates),
        "traffic": on_network(gpus, traffic),
        "PCIe": on_preset(gpus, reduce, "pcie-rtxpro6000"),
        "fat tree": on_network(gpus),
        "torus": on_network(gpus, topology={"kind": "torus", "shape": [4, 6, gpus // 24]}),
        "dragonfly, UGAL": on_network(gpus, topology=dragonfly, routing="ugal"),
        "optical": on_network(gpus, topology=optical),
        "DCQCN": on_network(gpus, congestion_control="dcqcn"),
        "UEC": on_network(gpus, congestion_control="uec"),
    }  # fmt: skip


def large_experiments() -> dict[str, dict]:
    one_switch = {"kind": "switch"}
    ring = {"kind": "collective", "op": "all_reduce", "size": "64MiB", "algorithm": "ring"}
    accelerator = {"node": {"gpus": 1, "topology": {"kind": "pcie"}, "link": {"preset": "pcie4"}}}
    return {
        "GEMM of 2,048": {
            "system": accelerator | {"host": {"memory": {"preset": "ddr5"}, "iommu": {}}},
            "workload": [{"kind": "gemm", "m": 2048, "n": 2048, "k": 2048}],
        },
        "ring, 512 GPUs": on_network(512, ring, one_switch),
        "all-to-all, 512 GPUs": on_network(512, EXCHANGE | {"size": "64MiB"}, one_switch),
        "hierarchical, 16,384 GPUs": on_preset(
            16384, ring | {"size": "1GiB", "algorithm": "hierarchical"}
        ),
        "175B step, 1,024 GPUs": megatron("gpt-175b", 8, 3, 1024, 1, "selective", data=16),
    }


def command_s(folder: Path, *words: object) -> float:
    return measure([sys.executable, "-m", "eidola_par", *words], folder).wall_s


def row(name: str, config: dict, folder: Path, every_command: bool) -> list[str]:
    (folder / "x.yaml").write_text(json.dumps(config))
    cost = measure([sys.executable, "-m", "eidola_par", "run", "x.yaml"], folder)
    figures = eidola_par.summary(folder / "x.h5")
    wall, others_s = figures["wall"], []
    if every_command:
        script = "import eidola_par; eidola_par.run('x.yaml', 'api.h5').summary()"
        others_s = [measure([sys.executable, "-c", script], folder).wall_s]
        others_s += [command_s(folder, *words.split()) for words in COMMANDS]
    times_s = [
        cost.wall_s,
        cost.user_s,
        wall["setup_s"],
        wall["simulate_s"],
        wall["write_s"],
        *others_s,
    ]
    cells = [
        name,
        figures["gpus"],
        f"{cost.peak_mib:.0f}",
        f"{1e9 * wall['simulate_s'] / figures['events']:.0f}",
    ]
    return [*cells, *(f"{seconds:.1f}" for seconds in times_s), *["-"] * (11 - len(times_s))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="the very large runs instead")
    large = parser.parse_args().large
    cases = (
        large_experiments().items() if large else [c for n in SIZES for c in experiments(n).items()]
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in ("fat tree", "UEC", "PCIe"):  # each compiles a form of the simulator
            row(name, experiments(24)[name] | {"workload": [EXCHANGE]}, Path(folder), False)
        rows = [row(*case, Path(folder), every_command=case[0] == "all-reduce") for case in cases]
    header = (
        "|GPUs|MiB|ns an event|run s|CPU|set-up|loop|write|API|check|summary|diff|report|export"
    )
    print("\n".join(columns(header.split("|"), rows)))


if __name__ == "__main__":
    main()
