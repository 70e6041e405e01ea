"""How far trains are from packets, on seeded random systems and workloads.

`auto` would use packets for runs this small, so they are forced to take the trains that it chooses.
"""

import random

import numpy as np

from analysis.studies.common import Study, show

CASES = 50


def random_experiment(chance: random.Random) -> dict:
    gpus = chance.choice([8, 16, 24, 32, 64])
    topology = chance.choice([
        {"kind": "switch"}, {"kind": "fat_tree", "radix": 8},
        {"kind": "fat_tree", "radix": 16, "oversubscription": 3}, {"kind": "torus", "shape": [4, gpus // 4]},
        {"kind": "dragonfly", "gpus_per_switch": 2, "switches_per_group": 4, "global_links": 2},
    ])  # fmt: skip
    link = {
        "bandwidth": chance.choice(["100Gb/s", "400Gb/s"]),
        "latency": chance.choice(["300ns", "1us"]),
    }
    system = {"gpus": gpus, "network": {"topology": topology, "link": link}}
    size_mib = chance.choice([16, 32, 64])
    if chance.random() < 0.3:
        system, size_mib = (
            {"preset": chance.choice(["dgx-h100", "mi300x-8"]), "gpus": min(gpus, 32)},
            size_mib // 4,
        )

    def step(stream: str) -> dict:
        op = chance.choice(["all_reduce", "all_gather", "alltoall", "broadcast", "shift", "incast"])
        if op not in ("shift", "incast"):
            return {"kind": "collective", "op": op, "size": size_mib << 20, "stream": stream}
        write = {
            "to": f"self+{chance.randrange(1, 8)}" if op == "shift" else 0,
            "size": size_mib << 18,
        }
        return {
            "kind": "program",
            "stream": stream,
            "lanes": [{"gpu": "1-7", "ops": [{"write": write}]}],
        }

    return {"system": system, "workload": [step(stream) for stream in "ab"[: chance.randint(1, 2)]]}


def main() -> None:
    study, errors, rows = Study(__doc__), [], []
    for seed in range(CASES):
        config = random_experiment(random.Random(seed))
        exact, trains = (
            study.run(config, {"simulation.fidelity": own}) for own in ("packet", "train")
        )
        errors.append(error := trains.time_us / exact.time_us - 1)
        if abs(error) > 0.02:
            system = (
                config["system"].get("preset") or config["system"]["network"]["topology"]["kind"]
            )
            steps = " + ".join(step.get("op", "writes") for step in config["workload"])
            rows.append([system, steps, exact.gpu_count, f"{error:+.1%}"])
    show(("system", "steps", "GPUs", "error"), rows)
    within = [
        f"{np.mean(np.abs(errors) <= limit):.0%} within {limit:.0%}" for limit in (0.02, 0.05)
    ]
    print(f"Of {CASES} cases: {', '.join(within)}; the worst is {np.abs(errors).max():.1%} off.")


if __name__ == "__main__":
    main()
