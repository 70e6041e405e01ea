"""Experiments that between them use every feature. Add each new feature to one."""

from tests import graphs, traces
from tests.helpers import (
    cables,
    collective,
    dragonfly,
    experiment,
    fabric,
    program,
    read,
    ring,
    server,
    system,
    write,
)

MATRIX = """Nodes 16
Connections 5
Triggers 2
0->15 start 0 size 300000 send_done_trigger 1
1->15 start 1.5 size 300000 send_done_trigger 1 recv_done_trigger 2
7->8 trigger 1 size 90000
9->2 trigger 1 size 90000
12->3 trigger 2 size 5000
trigger id 1 barrier count 2
trigger id 2 oneshot
"""
PROFILE = "gpu,time_ns,op,peer,bytes,flag\n3,50,write,9,70000,p\n9,0,wait,,,p\n9,9,read,0,9000,\n"


def cases(folder):
    (folder / "flows.cm").write_text(MATRIX)
    (folder / "profile.csv").write_text(PROFILE)
    flows = {"kind": "flows", "path": folder / "flows.cm"}
    profile = {"kind": "profile", "path": folder / "profile.csv"}
    trace = {"kind": "trace", "path": traces.write_trace(folder / "trace", 3, elements=4096)}
    tree = {"kind": "fat_tree", "radix": 4, "tiers": 3}
    short = cables((0, "a"), (1, "a", {"latency": "1ns"}), ("a", "b"), (2, "b"), (3, "b"))
    pass_on = program(("0-3", write("next", 30_000, "x"), {"wait": "x"}))
    kernel = {"kind": "kernel", "op": "gemv_all_reduce", "shape": {"m": 300, "k": 4096}}
    training = {
        "kind": "data_parallel", "iterations": 3, "compute": "9us", "gradients": 9000,
        "updates": "asynchronous",
    }  # fmt: skip
    noise = {
        "kind": "traffic", "stream": "noise", "pattern": "hot_spot", "arrivals": "bursty",
        "rate": "9GB/s", "size": 600, "duration": "9us",
    }  # fmt: skip
    backoff = {"mode": "backoff", "poll": "1ns"}
    monitor = {"mode": "monitor", "capacity": 2, "wake_on": "write", "wake_latency": "50ns"}
    variability = {
        "skew": {"mean": "3us", "distribution": "pareto"},
        "jitter": {"spread": 0.2},
        "slow": [{"gpus": 1, "factor": 3, "from": "8us", "until": "20us"}],
    }
    exchange, incast = collective("alltoall", "128KiB"), program(("9-15", write(0, "160KiB", "x")))
    failures = [
        {"from": "leaf0", "to": "agg0", "down": True, "at": "3us", "until": "30us"},
        {"from": "gpu9", "down": True, "at": "2us", "until": "9us"},
        {"from": "core*", "bandwidth": "100Gb/s", "at": "5us"},
    ]
    recovery = {"recovery": {"reroute_after": "4us", "resend_after": "3us"}}
    circuits = {"kind": "optical", "period": "7us", "dark": "1.5us", "ports": 2}
    queue = {
        "jobs": [{"name": name, "gpus": 3 + (name == "c"), "start": "1us"} for name in "abc"],
        "scheduling": {"placement": "random", "every": "5us"},
    }
    return {
        "hosts": experiment(
            server(2, topology={"sockets": 2}, peer_to_peer=False, chunk="2KiB", iommu={"micro_tlb": 2},
                   cache={"size": "8KiB"}, nic={"count": 1, "rdma": False},
                   pool={"memory": {"preset": "ddr4"}, "link": {"preset": "cxl2"}})
            | {"gpus": 4, "network": {"preset": "ib-hdr"}},
            collective("alltoall", "48KiB"), {"kind": "gemm", "m": 32, "n": 16, "k": 128},
            program(("0-3", read("pool", 3000), read("next", 900)), stream="reads"),
        ),
        "staged trains": experiment(
            {"preset": "pcie-rtxpro6000", "gpus": 3}, collective("all_gather", "900KiB"), fidelity="train"
        ),
        "training": experiment(
            {"preset": "dgx-a100", "gpus": 8},
            {"kind": "training", "batch": 4, "recompute": "full",
             "model": {"layers": 2, "hidden": 8, "heads": 2, "sequence": 8, "experts": 2, "imbalance": 1.5},
             "parallel": {"tensor": 2, "pipeline": 2, "expert": 2, "sequence": True, "zero": 3}},
        ),
        "graphs": experiment(
            system(4), {"kind": "trace", "path": graphs.pipeline(folder / "et"), "scale": True, "vary": True}
        ),
        "windows": experiment(
            fabric(16, tree, {"buffer": "12KiB"}, failures, congestion_control="uec") | recovery,
            incast, profile | {"stream": "p"},
        ),
        "pauses": experiment(
            fabric(16, dragonfly(2, 2, 2), {"buffer": "130KiB"}, routing="ugal",
                   congestion_control={"kind": "dcqcn", "notify_every": "2us", "raise_every": "3us"}),
            incast, output={"interval": "1us"},
        ),
        "torus": experiment(fabric(9, {"kind": "torus", "shape": [3, 3]}, routing="adaptive"), exchange),
        "circuits and jobs": experiment(
            fabric(7, circuits), *(exchange | {"job": name} for name in "abc"), **queue
        ),
        "cut off": experiment(
            fabric(4, links=[{"from": 3, "down": True, "at": "1.5us"}], planes=2) | recovery, exchange
        ),
        "packets": experiment(
            system(16, tree, {"bandwidth": "300GB/s"}, buffer="20KiB", virtual_channels=2),
            flows, profile, collective("alltoall", "256KiB", stream="other"), seed=3,
        ),
        "trains": experiment(
            system(16, tree, gpu={"sync": {"wake_latency": "1us"}}, forwarding="cut_through"),
            collective("alltoall", "3MiB"), flows | {"stream": "other"}, profile | {"stream": "p"},
            fidelity="train", output={"interval": "1us", "detail": True},
        ),
        "servers": experiment(
            {"preset": "dgx-a100", "gpus": 12}, collective("all_reduce", "100KiB"),
            collective("broadcast", "70KiB", root=5), trace | {"gpus": [1, 9, 4], "stream": "t"},
        ),
        "algorithms": experiment(
            {"preset": "dgx-h100", "gpus": 16}, collective("all_reduce", 70_001, algorithm="nvls"),
            collective("all_reduce", 70_001, algorithm="tree", protocol="ll128"),
            collective("alltoall", "32KiB", algorithm="pxn"),
            collective("all_reduce", 9000, algorithm="hierarchical"),
            collective("all_gather", 9000, algorithm="halving_doubling"),
            {"kind": "compute", "time": "60us", "stream": "overlapped"},
        ),
        "cycles": experiment(
            system(5, ring(5), gpu={"clock": "1410MHz", "sync": {"poll": "50ns"}}, buffer="9KiB"),
            collective("all_reduce", "200KiB", algorithm="direct"), output={"interval": "1cycle"},
        ),
        "work-groups": experiment(
            {"preset": "dgx-a100", "gpus": 4, "gpu": {"compute_units": 3, "sync": backoff}},
            kernel, kernel | {"persistent": False}, noise,
            simulation={"detailed_gpus": "0-2"}, variability=variability,
        ),
        "monitors": experiment(
            {"preset": "mi300x-8", "gpus": 3, "gpu": {"compute_units": 2, "sync": monitor}},
            kernel | {"occupancy": 3}, training, variability=variability,
        ),
        "isolated": experiment(
            system(16), program((9, {"wait": "p"}, write(3, 9000))),
            isolate={"gpus": [9], "path": folder / "profile.csv", "delay": "1us"},
        ),
        "deadlock": experiment(system(4, short), pass_on, program((2, {"wait": "never"}))),
        "time limit": experiment(system(4), pass_on, simulation={"time_limit": "2.3us"}),
        "idle ranks": experiment(
            {"preset": "mi300x-8", "gpus": 2}, collective("reduce_scatter", "64KiB")
        ),
    }  # fmt: skip
