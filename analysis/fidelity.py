"""How far `auto` is from packets, on seeded random systems and workloads.

Each is made large enough for `auto` to use trains.
"""

import random

import numpy as np

import eidola_par
from analysis.studies.common import Study, show

SEEDS, OTHER_SEEDS = range(200, 250), 4  # those below 200 shaped the rules for trains
PACKET_HOPS = (35e6, 140e6)


def random_system(chance: random.Random) -> dict:
    gpus = chance.choice([8, 16, 24, 32, 64])
    if chance.random() < 0.3:
        return {"preset": chance.choice(["dgx-h100", "mi300x-8"]), "gpus": min(gpus, 32)}
    topology = chance.choice([
        {"kind": "switch"}, {"kind": "fat_tree", "radix": 8},
        {"kind": "fat_tree", "radix": 16, "oversubscription": 3}, {"kind": "torus", "shape": [4, gpus // 4]},
        {"kind": "dragonfly", "gpus_per_switch": 2, "switches_per_group": 4, "global_links": 2},
    ])  # fmt: skip
    bandwidth, latency = chance.choice(["100Gb/s", "400Gb/s"]), chance.choice(["300ns", "1us"])
    link = {"bandwidth": bandwidth, "latency": latency}
    return {"gpus": gpus, "network": {"topology": topology, "link": link}}


def step(op: str, size_kib: int, shift: int) -> dict:
    if op not in ("shift", "incast"):
        return {"kind": "collective", "op": op, "size": size_kib << 10}
    write = {"to": f"self+{shift}" if op == "shift" else 0, "size": size_kib << 8}
    return {"kind": "program", "lanes": [{"gpu": "1-7", "ops": [{"write": write}]}]}


def random_experiment(seed: int) -> tuple[str, dict]:
    """Its name and settings. Two steps run side by side."""
    chance = random.Random(seed)
    system, shift = random_system(chance), chance.randrange(1, 8)
    kinds = ["all_reduce", "all_gather", "alltoall", "broadcast", "shift", "incast"]
    ops = chance.choices(kinds, k=chance.randint(1, 2))

    def sized(size_kib: int) -> dict:
        steps = [step(op, size_kib, shift) | {"stream": f"s{n}"} for n, op in enumerate(ops)]
        return {"system": system, "workload": steps}

    scale = chance.uniform(*PACKET_HOPS) / eidola_par.check(sized(1 << 18))["packet_hops"]
    where = system.get("preset") or system["network"]["topology"]["kind"]
    return f"{where}, {system['gpus']} GPUs: {' + '.join(ops)}", sized(round(scale * (1 << 18)))


def main() -> None:
    study, errors, rows = Study(__doc__), [], []
    for seed in SEEDS:
        name, config = random_experiment(seed)
        packet_us, *times_us = (
            study.run(config, {"simulation.fidelity": own}).time_us
            for own in ("packet", "auto", "train")
        )
        errors.append(error := np.array(times_us) / packet_us - 1)
        if abs(error[0]) > 0.02:
            exact = config | {"simulation": {"fidelity": "packet"}}
            others_us = [study.run(exact, {"seed": 1 + n}).time_us for n in range(OTHER_SEEDS)]
            spread = np.array([packet_us, *others_us]) / packet_us - 1
            rows.append([name, f"{error[0]:+.1%}", f"{spread.min():+.1%} to {spread.max():+.1%}"])
    show(("case", "auto", "packets, over seeds"), rows)
    for name, own in zip(("auto", "train"), np.abs(errors).T, strict=True):
        within = [f"{(own <= limit).sum()} within {limit:.0%}" for limit in (0.02, 0.05)]
        print(
            f"{name}: of {len(SEEDS)} cases, {', '.join(within)}; the worst is {own.max():.1%} off."
        )


if __name__ == "__main__":
    main()
