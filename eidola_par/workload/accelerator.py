"""The `gemm` and `vit` steps: a systolic array that is fed by DMA, and the CPU beside it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from eidola_par.config.steps import ArrayStep, GemmStep, VitStep
from eidola_par.errors import SettingError
from eidola_par.workload.program import Builder, lanes
from eidola_par.workload.routine import GPU, Operand, Routine, load

# Layers, width, heads and tokens of a 224-pixel image (Dosovitskiy et al., arXiv 2010.11929).
_VITS = {"base": (12, 768, 12, 197), "large": (24, 1024, 16, 197), "huge": (32, 1280, 16, 257)}
_FLOPS_AN_ELEMENT = {"layer norm": 8, "softmax": 8, "gelu": 12, "residual": 1}  # assumed
_MOST_TILES = 10**10


@dataclass(frozen=True)
class _Gemm:
    m: int
    n: int
    k: int


class _Array:
    """Each of `buffers` holds a tile of A and one of B, which two lanes fetch while others are in use."""

    def __init__(self, builder: Builder, step: ArrayStep, gpus: np.ndarray) -> None:
        self.builder, self.step, self.gpus = builder, step, gpus
        self.depth = step.tile_bytes // (step.array * step.element_bytes)
        if not self.depth:
            raise SettingError("a tile must hold one element for each row of the array", "tile")
        self.cycle_ps = builder.settings.system.gpu.cycle_ps
        if step.memory == "device":
            if not builder.settings.system.gpu.memory.bytes_per_s:
                raise SettingError(
                    "device memory needs a bandwidth: set system.gpu.memory", "memory"
                )
            builder.in_detail(gpus)
            self.stores = gpus
        else:
            self.stores = builder.hosts_named(step.memory, gpus, "memory")
        self.store = load(GPU + builder.by_gpu(gpus, self.stores))
        self.flags = builder.unnamed_flags(2 * step.buffers)

    def multiply(self, code: Routine, gemm: _Gemm, times: int = 1, repeats: int = 1) -> None:
        """Runs some GEMMs of one shape from `code`, which itself runs `repeats` times."""
        builder, step, width = self.builder, self.step, self.step.array
        rows, columns, steps = -(-gemm.m // width), -(-gemm.n // width), -(-gemm.k // self.depth)
        total, result_bytes = times * rows * columns * steps, width * width * step.element_bytes
        if total * repeats > _MOST_TILES:
            raise SettingError(f"past the limit of {_MOST_TILES:.0e} pairs of tiles")
        first_b, first_c = (tiles * steps * step.tile_bytes for tiles in (rows, rows + columns))
        own = load(
            GPU
            + builder.by_gpu(
                self.gpus, np.arange(len(self.gpus)) * (first_c + rows * columns * result_bytes)
            )
        )

        loader = builder.routine(2, quiet=True)
        slot, is_b = loader.arguments
        with loader.loop(slot, total, step.buffers) as index:
            loader.depend(slot + (self.flags + step.buffers), index // step.buffers)
            output = loader.let(index // steps)
            line = output // columns % rows * (1 - is_b) + output % columns * is_b
            self._move(
                loader,
                own + is_b * first_b + (line * steps + index % steps) * step.tile_bytes,
                step.tile_bytes,
                0,
            )
            loader.signal(slot + self.flags)

        array = builder.routine(quiet=True)
        with array.loop(0, 2 * step.buffers) as lane:
            array.fork(loader.number, lane // 2, lane % 2)
        with array.loop(0, total) as index:
            slot = array.let(index % step.buffers)
            array.depend(slot + self.flags, index // step.buffers * 2 + 2)
            array.compute(self.depth * self.cycle_ps)
            array.signal(slot + (self.flags + step.buffers))
            with array.when_equal(index % steps, steps - 1):
                array.compute(2 * (width - 1) * self.cycle_ps)  # the last wave crosses the array
                self._move(
                    array,
                    own + first_c + index // steps % (rows * columns) * result_bytes,
                    0,
                    result_bytes,
                )
        array.join()
        with array.loop(0, 2 * step.buffers) as flag:
            array.forget(flag + self.flags)

        code.fork(array.number)
        code.join()
        builder.expect(self.stores, self.gpus, step.tile_bytes, 2 * total * repeats)
        builder.expect(self.gpus, self.stores, result_bytes, total // steps * repeats)

    def _move(self, code: Routine, address: Operand, read_bytes: int, written_bytes: int) -> None:
        if self.step.memory == "device" and read_bytes:
            code.compute(0, read_bytes=read_bytes, as_recorded=True)
        elif self.step.memory == "device":
            code.fork(self.builder.shared(_store).number, written_bytes)
        elif read_bytes:
            code.read(self.store, read_bytes, address=address)
        else:
            code.write(self.store, written_bytes, tag=address)


def _store(builder: Builder) -> Routine:
    code = builder.routine(1, quiet=True)
    code.compute(0, written_bytes=code.arguments[0], as_recorded=True)
    return code


def gemm_step(builder: Builder, step: GemmStep, gpus: np.ndarray) -> np.ndarray:
    code = builder.routine(0, "array")
    _Array(builder, step, gpus).multiply(code, _Gemm(step.m, step.n, step.k))
    return lanes(gpus, code)


def _layer(
    width: int, heads: int, tokens: int
) -> Iterator[tuple[str, int, list[tuple[_Gemm, int]]]]:
    """What the CPU does and to how many elements, and the GEMMs that follow."""
    each = width // heads
    yield (
        "layer norm",
        tokens * width,
        [(_Gemm(tokens, 3 * width, width), 1), (_Gemm(tokens, tokens, each), heads)],
    )
    yield (
        "softmax",
        heads * tokens * tokens,
        [(_Gemm(tokens, each, tokens), heads), (_Gemm(tokens, width, width), 1)],
    )
    yield "residual", tokens * width, []
    yield "layer norm", tokens * width, [(_Gemm(tokens, 4 * width, width), 1)]
    yield "gelu", 4 * tokens * width, [(_Gemm(tokens, width, 4 * width), 1)]
    yield "residual", tokens * width, []


def vit_step(builder: Builder, step: VitStep, gpus: np.ndarray) -> np.ndarray:
    """The CPU and the device take turns, and tell each other by a flag."""
    layers, *shape = _VITS[step.model]
    layers, array = step.layers or layers, _Array(builder, step, gpus)
    hosts, host = builder.hosts_named("host", gpus, "kind"), builder.settings.system.host
    assert host
    turns = builder.unnamed_flags(len(gpus)) + np.arange(len(gpus))
    device, cpu = builder.routine(2, "array"), builder.routine(3, "cpu")
    home, own_turn = device.arguments
    gpu, turn, store = cpu.arguments
    work = list(_layer(*shape))
    handovers = sum(bool(gemms) for *_, gemms in work)
    with device.loop(0, layers) as layer, cpu.loop(0, layers) as cpu_layer:
        count = 0
        for name, elements, gemms in work:
            size_bytes, label = elements * step.element_bytes, builder.label(name)
            time_ps = elements * _FLOPS_AN_ELEMENT[name] * 10**12 // host.cpu.flops_per_s
            if step.memory == "host":
                cpu.compute(time_ps, label, size_bytes, size_bytes)
            else:
                cpu.read(store, size_bytes)
                cpu.compute(time_ps, label)
                cpu.write(store, size_bytes)
                cpu.drain()
                builder.expect([hosts, array.stores], [array.stores, hosts], size_bytes, layers)
            if gemms:
                count += 1
                cpu.write(gpu, 0, turn)
                device.depend(own_turn, layer * handovers + count)
                for gemm, times in gemms:
                    array.multiply(device, gemm, times, layers)
                device.write(home, 0, own_turn)
                cpu.depend(turn, cpu_layer * handovers + count)
    return np.concatenate(
        [lanes(gpus, device, hosts, turns), lanes(hosts, cpu, gpus, turns, array.stores)]
    )
