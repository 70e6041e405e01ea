"""An accelerator behind PCIe, and GPUs that talk through their hosts."""

import numpy as np

from analysis.studies.common import Study, show
from eidola_par.report.figures.style import new_figure

SYSTEM = {
    "gpu": {"memory": {"preset": "hbm2"}},
    "node": {
        "gpus": 1,
        "topology": {"kind": "pcie", "switches": 1},
        "link": {"preset": "pcie4", "lanes": 4, "latency": "10ns"},
        "switch": {"latency": "50ns"},
    },
    "host": {"memory": {"preset": "ddr5"}},
}
FAST = {"system.node.link.lanes": 16, "system.node.link.lane_rate": "32Gb/s"}
DEEP = {"workload.0.buffers": 16}


class Hosts(Study):
    def gemm_us(self, overrides: dict, size: int = 512) -> float:
        step = {"kind": "gemm", "m": size, "n": size, "k": size}
        return self.run({"system": SYSTEM, "workload": [step]}, overrides).time_us

    def lines(self, axes, xs, series: dict, xlabel: str, ylabel: str, log: bool = True) -> None:
        for name, ys in series.items():
            axes.plot(xs, ys, "o-", label=name)
        axes.set(xlabel=xlabel, ylabel=ylabel)
        axes.set_xscale("log", base=2)
        axes.set_xticks(xs, [f"{x:g}" for x in xs], fontsize=7)
        axes.set_yscale("log") if log else axes.set_ylim(0)
        axes.legend(frameon=False, fontsize=7)
        show(
            (f"{ylabel}, by {xlabel}", *map(str, xs)),
            ([n, *(f"{y:.4g}" for y in ys)] for n, ys in series.items()),
        )


def links(study: Hosts) -> None:
    figure, (roof, lanes, packets) = new_figure(3.2, columns=3)
    tiles_ns = [16, 64, 256, 1024, 4096]
    roofline = {
        f"{count} lanes": [
            study.gemm_us({"system.gpu.clock": f"{64e3 / ns}MHz", "system.node.link.lanes": count})
            for ns in tiles_ns
        ]
        for count in (4, 16)
    }
    study.lines(roof, tiles_ns, roofline, "compute a tile, ns", "GEMM, us")
    rates = [2, 4, 8, 16, 32, 64, 128]
    by_lanes = {
        f"{count} lanes, {buffers} buffers": [
            study.gemm_us({"system.node.link.lanes": count, "system.node.link.lane_rate": f"{rate}Gb/s",
                           "workload.0.buffers": buffers, "system.host.memory.preset": "hbm2"})
            for rate in rates
        ]
        for count, buffers in ((2, 2), (16, 2), (16, 16))
    }  # fmt: skip
    study.lines(lanes, rates, by_lanes, "lane rate, Gb/s", "GEMM, us")
    sizes = [64, 128, 256, 512, 1024, 2048, 4096]
    by_size = {}
    for count in (4, 8, 16):
        times_us = [
            study.gemm_us({"system.node.link.lanes": count, "system.node.link.payload": s})
            for s in sizes
        ]
        by_size[f"{count} lanes"] = np.array(times_us) / min(times_us)
    study.lines(packets, sizes, by_size, "packet, B", "time over the best", log=False)
    packets.set_ylim(0.95)
    study.save(figure, "pcie-links")


def memories(study: Hosts) -> None:
    figure, (kinds, limits, translation) = new_figure(3.2, columns=3)
    names, rows = ["ddr4", "ddr5", "gddr6", "hbm2", "hbm3"], []
    places = {"device": {"workload.0.memory": "device"}, "host, 64 GB/s": FAST, "host, 8 GB/s": {}}
    for offset, (place, own) in enumerate(places.items()):
        times_us = [
            study.gemm_us(
                DEEP | own | {f"system.{at}.memory.preset": name for at in ("gpu", "host")}
            )
            for name in names
        ]
        kinds.bar(np.arange(5) + (offset - 1) * 0.28, times_us, 0.28, label=place)
        rows.append([place, *np.round(times_us)])
    kinds.set(xticks=range(5), xticklabels=names, ylabel="GEMM, us", yscale="log", ylim=(300, 6e4))
    kinds.legend(frameon=False, fontsize=7)
    show(("GEMM, us", *names), rows)

    factors = [1, 2, 4, 8, 16, 32]
    series = {
        name: [study.gemm_us(FAST | {"system.host.memory": memory(f)}) for f in factors]
        for name, memory in (
            ("bandwidth 256 GB/s / x", lambda f: {"bandwidth": f"{256 / f}GB/s", "latency": "1ns"}),
            ("latency 1 ns * x", lambda f: {"bandwidth": "256GB/s", "latency": f"{f}ns"}),
        )
    }
    study.lines(limits, factors, series, "x", "GEMM, us", log=False)

    sizes = [64, 256, 1024, 2048]
    shares = {"4KiB pages": [], "2MiB pages": []}
    for size in sizes:
        plain_us = study.gemm_us(FAST, size)
        for name, own in shares.items():
            own.append(
                100
                * (study.gemm_us(FAST | {"system.host.iommu.page": name[:4]}, size) / plain_us - 1)
            )
    study.lines(translation, sizes, shares, "matrix size", "cost of translation, %", log=False)
    translation.set_ylim(-1)
    study.save(figure, "host-memory")


def vision_transformer(study: Hosts) -> None:
    """Device memory speeds the GEMMs and slows the CPU; the two cancel at some share of the rest."""
    figure, axes = new_figure(3)
    rows, shares = [], np.array([0, 1])
    for lanes, rate in ((4, 4), (4, 16), (16, 32)):
        own = {"system.node.link.lanes": lanes, "system.node.link.lane_rate": f"{rate}Gb/s"}
        parts_us = {}
        for memory in ("host", "device"):
            step = {"kind": "vit", "layers": 1, "memory": memory}
            run = study.run({"system": SYSTEM, "workload": [step]}, own)
            turns = run.transfers.query("bytes == 0").groupby("from")  # the two hand over by flags
            gemm_us = (turns["issued_ps"].sum()[0] - turns["arrived_ps"].sum()[1]) / 1e6
            parts_us[memory] = np.array([gemm_us, run.time_us - gemm_us])
        gemm, rest = parts_us["device"] / parts_us["host"]
        name = f"{lanes * rate // 8} GB/s"
        axes.plot(100 * shares, gemm + (rest - gemm) * shares, label=name)
        rows.append(
            [
                name,
                *np.r_[parts_us["host"], parts_us["device"]].round(),
                f"{(1 - gemm) / (rest - gemm):.1%}",
            ]
        )
    axes.axhline(1, color="grey", linewidth=0.8)
    axes.set(
        xlabel="share of the time that is not GEMM, with host memory, %", xlim=(0, 10), ylim=(0, 2)
    )
    axes.set(ylabel="device memory's time over host's")
    axes.legend(frameon=False)
    study.save(figure, "vit")
    show(("link", "host: GEMM, us", "rest", "device: GEMM", "rest", "break-even"), rows)


def data_paths(study: Hosts) -> None:
    figure, (local, decode, far) = new_figure(3.2, columns=3)

    def time_us(system: dict, *steps: dict) -> float:
        return study.run(
            {"system": system, "workload": list(steps)}, {"simulation.fidelity": "train"}
        ).time_us

    def gain(*steps: dict) -> float:
        staged, direct = (
            {"preset": "pcie-rtxpro6000", "host": {"peer_to_peer": p}} for p in (False, True)
        )
        return time_us(staged, *steps) / time_us(direct, *steps)

    sizes_mib = [0.25, 1, 4, 16, 64]
    gains = {
        op: [
            gain({"kind": "collective", "op": op, "size": int(size * 2**20)}) for size in sizes_mib
        ]
        for op in ("all_reduce", "all_gather", "alltoall")
    }
    study.lines(local, sizes_mib, gains, "MiB", "gain of peer-to-peer", log=False)

    # Half a layer of a 70B model on 8 GPUs: 107 MB of weights from memory, then an all-reduce.
    batches, weights = [1, 8, 64, 256], {"kind": "compute", "time": "67us"}
    tokens = [
        gain(weights, {"kind": "collective", "op": "all_reduce", "size": b * 16384})
        for b in batches
    ]
    study.lines(
        decode,
        batches,
        {"tensor-parallel decoding": tokens},
        "batch",
        "gain of peer-to-peer",
        log=False,
    )

    sizes_kib = [1, 16, 256, 4096, 65536]
    adapters = {
        "RDMA": {},
        "SR-IOV": {"mode": "sr_iov"},
        "bounce": {"rdma": False},
        "paravirtual": {"mode": "paravirtual"},
    }
    times_us = {
        name: [
            time_us(
                {"preset": "pcie-rtxpro6000", "gpus": 16, "host": {"nic": nic}},
                {
                    "kind": "program",
                    "lanes": [{"gpu": 0, "ops": [{"write": {"to": 8, "size": size << 10}}]}],
                },
            )
            for size in sizes_kib
        ]
        for name, nic in adapters.items()
    }
    study.lines(far, sizes_kib, times_us, "KiB", "write to another server, us")
    study.save(figure, "data-paths")


def main() -> None:
    study = Hosts(__doc__)
    for part in (links, memories, vision_transformer, data_paths):
        part(study)


if __name__ == "__main__":
    main()
