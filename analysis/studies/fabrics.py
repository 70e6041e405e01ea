"""Topologies, link speeds, ECMP, neighbours and optical switches, compared on AI traffic."""

import numpy as np

from analysis.studies.common import Study, show
from eidola_par.report.figures.style import new_figure

LINK = {"bandwidth": "400Gb/s", "latency": "500ns"}
TREE = {"kind": "fat_tree", "radix": 16, "tiers": 2}
DRAGONFLY = {"kind": "dragonfly", "gpus_per_switch": 4, "switches_per_group": 8, "global_links": 2}
NETWORKS = {
    "fat tree\nECMP": (TREE, "ecmp"),
    "fat tree\nspray": (TREE, "spray"),
    "torus\nin order": ({"kind": "torus", "shape": [8, 4, 4]}, "dimension_order"),
    "torus\nadaptive": ({"kind": "torus", "shape": [8, 4, 4]}, "adaptive"),
    "dragonfly\nminimal": (DRAGONFLY, "minimal"),
    "dragonfly\nUGAL": (DRAGONFLY, "ugal"),
}


def system(gpus: int, topology: dict, routing: str = "ecmp", link: dict = LINK) -> dict:
    return {"gpus": gpus, "network": {"topology": topology, "link": link, "routing": routing}}


def collective(op: str, size: str | int, **more) -> dict:
    return {"kind": "collective", "op": op, "size": size, **more}


def topologies(study: Study) -> None:
    """A mixture-of-experts layer and its gradients. Every GPU has 400 Gb/s over all its links."""
    steps = [collective("alltoall", "8MiB", repeat=2), collective("all_reduce", "16MiB")]
    times_us = {}
    for name, (topology, routing) in NETWORKS.items():
        link = LINK | {"bandwidth": "66.667Gb/s"} if topology["kind"] == "torus" else LINK
        config = {"system": system(128, topology, routing, link), "workload": steps}
        calls = study.run(config, {"simulation.fidelity": "packet"}).collectives
        times_us[name] = calls.groupby("op")["time_ps"].sum()[["alltoall", "all_reduce"]] / 1e6
    figure, axes = new_figure(3.2)
    exchange, ring = np.transpose(list(times_us.values()))
    axes.bar(list(times_us), exchange, label="two all-to-alls of 8 MiB")
    axes.bar(list(times_us), ring, bottom=exchange, label="all-reduce of 16 MiB")
    axes.set(ylabel="time, us (128 GPUs)")
    axes.legend(frameon=False)
    study.save(figure, "topologies")
    rows = ([name.replace("\n", ", "), *own.round()] for name, own in times_us.items())
    show(("network", "all-to-alls, us", "all-reduce, us"), rows)


def bandwidth_or_latency(study: Study) -> None:
    sizes = 4 ** np.arange(8, 16)

    def times_us(**link) -> np.ndarray:
        machine = system(64, TREE, link=LINK | link)
        configs = (
            {"system": machine, "workload": [collective("all_reduce", int(s))]} for s in sizes
        )
        return np.array([study.run(c, {"simulation.fidelity": "train"}).time_us for c in configs])

    usual = times_us()
    gains = {
        "twice the bandwidth": usual / times_us(bandwidth="800Gb/s"),
        "half the latency": usual / times_us(latency="250ns"),
    }
    figure, axes = new_figure(3)
    for name, gain in gains.items():
        axes.semilogx(sizes / 2**20, gain, "o-", label=name)
    axes.set(xlabel="ring all-reduce on 64 GPUs, MiB", ylabel="speed-up")
    axes.legend(frameon=False)
    study.save(figure, "bandwidth-or-latency")
    show(("MiB", *gains), zip(sizes / 2**20, *np.round(list(gains.values()), 2), strict=True))


def collisions(study: Study) -> None:
    """Eight rings, each with one GPU of every leaf, as data parallelism beside tensor parallelism."""
    steps = [collective("all_reduce", "4MiB", gpus=f"{rail}-63:8") for rail in range(8)]
    figure, axes = new_figure(3)
    rows = []
    for routing in ("ecmp", "spray", "adaptive"):
        config = {"system": system(64, TREE, routing), "workload": steps}
        runs = (study.run(config, {"seed": seed}) for seed in range(25))
        times_us = np.concatenate([run.collectives["time_ps"] / 1e6 for run in runs])
        axes.ecdf(times_us, label=routing, linestyle="--" if routing == "adaptive" else "-")
        rows.append([routing, *np.percentile(times_us, [0, 50, 99]).round()])
    axes.set(xlabel="time of a 4 MiB all-reduce, us", ylabel="share of calls", xlim=(0, None))
    axes.legend(frameon=False)
    study.save(figure, "collisions")
    show(("routing", "least, us", "median", "99th percentile"), rows)


def noisy_neighbour(study: Study) -> None:
    jobs = [{"name": "training", "gpus": 32}, {"name": "neighbour", "gpus": 32}]
    steps = [
        collective("all_reduce", "16MiB", job="training"),
        collective("alltoall", "16MiB", job="neighbour", repeat=4),
    ]
    placements, rows = ("packed", "spread", "random"), []
    figure, axes = new_figure(3)
    for offset, routing in ((-0.2, "ecmp"), (0.2, "spray")):
        config = {"system": system(64, TREE | {"oversubscription": 3}, routing), "workload": steps}
        runs = (study.run(config | {"jobs": jobs}, {"scheduling.placement": p}) for p in placements)
        slowdowns = [run.summary()["jobs"][0]["slowdown"] for run in runs]
        axes.bar(np.arange(3) + offset, slowdowns, 0.4, label=routing)
        rows.append([routing, *np.round(slowdowns, 2)])
    axes.set(xticks=range(3), xticklabels=placements, ylabel="the all-reduce's slowdown")
    axes.legend(frameon=False)
    study.save(figure, "neighbour")
    show(("routing", *placements), rows)


def rewiring(study: Study) -> None:
    """Each GPU sends to one far peer, then another: on a ring of two links, or on two circuits."""
    sizes_mib, darks_us = [0.25, 1, 4, 16, 64], [10, 100, 1000]

    def time_us(topology: dict, size_mib: float) -> float:
        size = int(size_mib * 2**20)
        ops = [
            op for shift in (5, 7, 3) for op in
            ({"write": {"to": f"self+{shift}", "size": size, "flag": "f"}}, {"wait": "f"})
        ]  # fmt: skip
        step = {"kind": "program", "lanes": [{"gpu": "0-15", "ops": ops}]}
        return study.run({"system": system(16, topology), "workload": [step]}).time_us

    fixed_us = np.array([time_us({"kind": "ring"}, size) for size in sizes_mib])
    figure, axes = new_figure(3)
    rows = []
    for dark_us in darks_us:
        switch = {
            "kind": "optical",
            "ports": 2,
            "dark": f"{dark_us}us",
            "period": f"{1.5 * dark_us}us",
        }
        gains = fixed_us / [time_us(switch, size) for size in sizes_mib]
        axes.loglog(sizes_mib, gains, "o-", label=f"dark for {dark_us} us")
        rows.append([dark_us, *gains.round(2)])
    axes.axhline(1, color="grey", linewidth=0.8)
    axes.set(xlabel="MiB sent between changes of peer", ylabel="speed-up over a fixed ring")
    axes.legend(frameon=False)
    study.save(figure, "rewiring")
    show(("dark, us", *(f"{size} MiB" for size in sizes_mib)), rows)


def main() -> None:
    study = Study(__doc__)
    for part in (topologies, bandwidth_or_latency, collisions, noisy_neighbour, rewiring):
        part(study)


if __name__ == "__main__":
    main()
