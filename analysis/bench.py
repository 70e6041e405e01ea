"""Times the htsim scenarios, beside the binaries that HTSIM (RoCE) and HTSIM_UEC name."""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import eidola_par
from analysis.scenarios import files, scenario
from eidola_par.report.text import columns

ROCE = "-linkspeed 400000 -mtu 4096 -end 100000 -q 1000 -host_queue_type prio -strat ecmp_host -paths 1"
UEC = "-linkspeed 400000 -mtu 4160 -end 100000"


@dataclass
class Cost:
    wall_s: float
    user_s: float
    peak_mib: float


def measure(command: list, folder: Path) -> Cost:
    began_s = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return Cost(time.perf_counter() - began_s, usage.ru_utime, usage.ru_maxrss / 1024)


def time_eidola(config: dict, folder: Path, repeats: int, ranks: int = 1) -> tuple[Cost, dict]:
    """The fastest of several whole commands, and the summary with the fastest loop."""
    (folder / "bench.yaml").write_text(json.dumps(config))
    command = [sys.executable, "-m", "eidola_par", "run", "bench.yaml", "-n", ranks]
    runs = [
        (measure(command, folder), eidola_par.summary(folder / "bench.h5")) for _ in range(repeats)
    ]
    costs, summaries = zip(*runs, strict=True)
    return min(costs, key=lambda c: c.wall_s), min(summaries, key=lambda s: s["wall"]["simulate_s"])


def time_htsim(
    binary: str, flags: str, inputs: Path, name: str, folder: Path, repeats: int
) -> Cost:
    hosts, topology, matrix = files(inputs, name)
    if matrix.suffix == ".gz":
        (folder / "flows.cm").write_bytes(gzip.decompress(matrix.read_bytes()))
        matrix = folder / "flows.cm"
    options = ["-nodes", hosts, "-topo", topology, "-tm", matrix, *flags.split()]
    costs = (measure([Path(binary).resolve(), *options], folder) for _ in range(repeats))
    return min(costs, key=lambda cost: cost.user_s)


def against(peer: Cost, loop_s: float, cost: Cost) -> list[str]:
    return [
        f"{peer.user_s:.2f}",
        *(f"{peer.user_s / own_s:.1f}x" for own_s in (loop_s, cost.wall_s)),
    ]


def scenario_row(inputs: Path, name: str, folder: Path, repeats: int) -> list[str]:
    cost, one = time_eidola(scenario(inputs, name, "packet"), folder, repeats)
    _, two = time_eidola(scenario(inputs, name, "packet"), folder, repeats, ranks=2)
    _, trains = time_eidola(scenario(inputs, name, "train"), folder, 1)
    loop_s = one["wall"]["simulate_s"]
    beside = ["-"] * 3
    if binary := os.environ.get("HTSIM"):
        beside = against(time_htsim(binary, ROCE, inputs, name, folder, repeats), loop_s, cost)
    return [
        name, f"{one['time_us']:.1f}", f"{loop_s:.2f}", f"{cost.wall_s:.2f}",
        f"{cost.peak_mib:.0f}", *beside, f"{loop_s / two['wall']['simulate_s']:.2f}x",
        f"{trains['time_us'] / one['time_us'] - 1:+.2%}", f"{one['events'] / trains['events']:.0f}x",
    ]  # fmt: skip


def sprayed_row(inputs: Path, name: str, folder: Path, repeats: int) -> list[str]:
    config = scenario(inputs, name, "packet")
    config["system"]["network"]["congestion_control"] = "uec"
    cost, one = time_eidola(config, folder, repeats)
    loop_s, beside = one["wall"]["simulate_s"], ["-"] * 3
    if binary := os.environ.get("HTSIM_UEC"):
        beside = against(time_htsim(binary, UEC, inputs, name, folder, repeats), loop_s, cost)
    times = (f"{one['time_us']:.1f}", f"{loop_s:.2f}", f"{cost.wall_s:.2f}", f"{cost.peak_mib:.0f}")
    return [f"{name}, uec", *times, *beside, "-", "-", "-"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", type=Path, help="the folder of .topo and .cm files")
    parser.add_argument("--scenarios", default="abcdef")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if not arguments.inputs.is_dir():
        sys.exit(f"{arguments.inputs} is missing; name the scenarios' folder with PEERS=")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tiny = [sys.executable, "-m", "eidola_par", "run", eidola_par.init("flag-wait", folder)[0]]
        imports = [sys.executable, "-c", "import numba, h5py, mpi4py.MPI"]
        tiny_s, imports_s = (
            min(measure(c, folder).wall_s for _ in range(5)) for c in (tiny, imports)
        )
        print(f"A tiny run takes {tiny_s:.2f} s; importing Numba, h5py and MPI {imports_s:.2f} s.")
        rows = [
            scenario_row(arguments.inputs, s, folder, arguments.repeats)
            for s in arguments.scenarios
        ]
        sprayed = (s for s in arguments.scenarios if s in "ab")
        rows += [sprayed_row(arguments.inputs, s, folder, arguments.repeats) for s in sprayed]
    header = (
        "", "end us", "loop s", "process s", "MiB", "htsim s", "loop", "process", "2 ranks",
        "train error", "fewer events",
    )  # fmt: skip
    print("\n".join(columns(header, rows)))


if __name__ == "__main__":
    main()
