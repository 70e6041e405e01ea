"""All-reduce over all the links of a torus."""

import math

import numpy as np

from eidola_par.workload.collectives.call import Call


def by_dimension(c: Call) -> None:
    """Rings reduce-scatter along one dimension after another, and then gather back.

    Each share of the data starts in its own dimension and direction, so no link is idle.
    """
    c.use_channels(2 * len(c.group.torus))
    c.is_steady = len(set(c.group.torus)) == 1 and c.group.torus[0] > 2
    for channel in range(c.channels):
        with c.when_less(channel - 1, c.channel), c.when_less(c.channel, channel + 1):
            order = np.roll(np.arange(len(c.group.torus)), -(channel // 2)).tolist()
            _share(c, channel, order, direction=1 - 2 * (channel % 2))


def _share(c: Call, channel: int, order: list[int], direction: int) -> None:
    sizes, part_bytes = c.group.torus, c.size / c.channels
    data, rings = c.part(0, c.size, channel, c.channels), []
    for dimension in order:
        size, stride = sizes[dimension], math.prod(sizes[:dimension])
        own, part_bytes = c.let(c.position // stride % size), part_bytes / size
        successor = c.let(c.position + ((own + direction) % size - own) * stride)
        copy_ps = c.copy_ps(round(part_bytes), c.local_rate / c.channels)
        rings.append((dimension, size, own, successor, data, copy_ps))
        data = c.part(*data, own, size)
    for gathers, passes in enumerate((rings, rings[::-1])):
        for flag, size, own, successor, data, copy_ps in passes:
            with c.loop(0, size - 1) as step:
                chunk = c.part(*data, (own - (step + (1 - gathers)) * direction) % size, size)
                c.send(successor, *chunk, add=not gathers, flag=flag, after_ps=copy_ps)
                c.work(copy_ps)
                c.receive(step + (1 + gathers * (size - 1)), flag)
