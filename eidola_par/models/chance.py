"""Seeded variation. A draw is a hash of the seed, the GPU, the distribution and a key."""

import math

from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.state import State
from eidola_par.models.records import NONE
from eidola_par.models.wire import mix
from eidola_par.workload.isa import Family

_LONGEST_PS = 2e18  # past any time limit, and short of wrapping


@inlined
def _uniform(salt: int, index: int) -> float:
    return (mix(salt, index) + 0.5) / (1 << 31)


@compiled
def draw(s: State, gpu_row: int, number: int, key: int) -> float:
    distribution = s.distributions[number]
    family, spread = distribution["family"], distribution["spread"]
    salt = mix(mix(mix(s.nodes[gpu_row]["salt"], number), key >> 31), key)
    chance = _uniform(salt, 0)
    if family == Family.SAMPLES:
        value = s.samples[distribution["first"] + int(chance * distribution["count"])]
    elif family == Family.UNIFORM:
        value = 1 + math.sqrt(3.0) * spread * (2 * chance - 1)
    elif family == Family.EXPONENTIAL:
        value = 1 - spread - spread * math.log(chance)
    elif family == Family.PARETO:
        shape = 1 + math.sqrt(1 + 1 / (spread * spread))
        value = (1 - 1 / shape) * math.exp(-math.log(chance) / shape)
    else:
        normal = math.sqrt(-2 * math.log(chance)) * math.cos(2 * math.pi * _uniform(salt, 1))
        value = 1 + spread * normal
        if family == Family.LOGNORMAL:
            variance = math.log(1 + spread * spread)
            value = math.exp(math.sqrt(variance) * normal - variance / 2)
    return min(max(0.0, value) * distribution["mean"], _LONGEST_PS)


@compiled
def compute_end_ps(s: State, gpu_row: int, start_ps: int, nominal_ps: int) -> int:
    """When work ends that would take `nominal_ps` with no jitter and at full speed."""
    gpu = s.gpus[gpu_row]
    left_ps, at_ps = nominal_ps, start_ps
    if s.run["jitter"] != NONE:
        gpu["draws"] += 1
        left_ps = int(min(left_ps * draw(s, gpu_row, s.run["jitter"], gpu["draws"]), _LONGEST_PS))
    for row in range(gpu["first_slowdown"], gpu["end_slowdown"]):
        span = s.slowdowns[row]
        if at_ps + left_ps <= span["from_ps"]:
            break
        if at_ps < span["until_ps"]:
            left_ps -= max(0, span["from_ps"] - at_ps)
            at_ps = max(at_ps, span["from_ps"])
            if left_ps * span["factor"] <= span["until_ps"] - at_ps:
                return at_ps + int(left_ps * span["factor"] + 0.5)
            left_ps -= int((span["until_ps"] - at_ps) / span["factor"])
            at_ps = span["until_ps"]
    return at_ps + left_ps
