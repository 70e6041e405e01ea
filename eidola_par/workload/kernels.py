"""The `kernel` step: a tiled kernel and its collective, fused or one after the other.

Every GPU computes all the tiles, and each tile belongs to one GPU. A fused work-group sends a
tile to its owner as soon as it has it; the owner's work-groups later wait for it.
"""

import math
from dataclasses import dataclass

import numpy as np

from eidola_par.config.steps import KernelStep
from eidola_par.config.units import LARGEST_BYTES, format_size
from eidola_par.errors import SettingError, suggest
from eidola_par.workload.collectives.step import Collective
from eidola_par.workload.program import Builder, lanes
from eidola_par.workload.routine import Operand, Routine, load

_DIMENSIONS = {
    "gemv_all_reduce": ("m", "k"),
    "gemm_alltoall": ("m", "n", "k"),
    "embedding_alltoall": ("batch", "tables", "dim", "pooling"),
}
_USUAL_TILE = {"gemv_all_reduce": [16], "gemm_alltoall": [128, 128], "embedding_alltoall": [32]}
_MOST_TILES = 1 << 24


@dataclass
class _Tiles:
    """The cost of one tile, and how many each GPU owns."""

    owned: int
    flops: float
    read_bytes: int
    result_bytes: int


def _tiles(step: KernelStep, gpus: int) -> _Tiles:
    names, tile = _DIMENSIONS[step.op], step.tile or _USUAL_TILE[step.op]
    for name in step.shape.keys() - names:
        raise SettingError(f"unknown key; {suggest(name, names)}", "shape", name)
    if len(step.shape) != len(names):
        raise SettingError(f"{step.op} needs {', '.join(names)}", "shape")
    if len(tile) != len(_USUAL_TILE[step.op]):
        raise SettingError(f"a tile of {step.op} is like {_USUAL_TILE[step.op]}", "tile")
    # Each input is read from memory once; caches serve the rest.
    sizes = [step.shape[name] for name in names]
    if step.op == "gemv_all_reduce":
        m, k = sizes
        counts, flops, read, result = [m / tile[0]], 2 * m * k, m * k + k, m
    elif step.op == "gemm_alltoall":
        m, n, k = sizes
        counts, flops, read, result = [m / tile[0], n / tile[1]], 2 * m * n * k, (m + n) * k, m * n
    else:
        batch, tables, dim, pooling = sizes
        counts, result = [batch / tile[0], tables], batch * tables * dim
        flops = read = result * pooling
    owned = -(-math.prod(map(math.ceil, counts)) // gpus)
    total, width = owned * gpus, step.element_bytes
    if total > _MOST_TILES or max(read, result) * width > LARGEST_BYTES:
        cause = f"past the limit of {_MOST_TILES:,} tiles or {format_size(LARGEST_BYTES)}"
        raise SettingError(cause, "shape")
    return _Tiles(owned, flops / total, -(-read * width // total), -(-result * width // total))


def kernel_step(builder: Builder, step: KernelStep, gpus: np.ndarray) -> np.ndarray:
    gpu, count = builder.settings.system.gpu, len(gpus)
    if not (gpu.compute_units and gpu.flops_per_s):
        raise SettingError("a kernel needs system.gpu.compute_units and flops, or a GPU preset")
    if step.fused:
        step.refuse_if_given("on a fused kernel", "algorithm")
    else:
        step.refuse_if_given("on a kernel that is not fused", "peers_first")
    if count < 2:
        raise SettingError("this step needs at least two GPUs", "gpus")
    kernel = _Kernel(builder, step, _tiles(step, count), gpus)
    tiles = kernel.tiles

    code = builder.routine(6, "launcher")
    position, worker, workgroups, stride, tile_ps, shares = code.arguments
    code.hold(gpu.kernel_launch_ps)
    with code.loop(0, workgroups) as workgroup:
        code.dispatch(workgroup, shares, worker, position, workgroup, stride, tile_ps)
    code.join()
    if step.fused:
        builder.expect_all_pairs(gpus, tiles.result_bytes, tiles.owned * (1 + kernel.reduces))
    else:
        size_bytes = tiles.result_bytes * tiles.owned * count
        op = step.op.partition("_")[2]
        collective = Collective.of(builder, op, size_bytes, tuple(gpus.tolist()), step.algorithm)
        collective.run(code, collective.prepare(), position)

    # Without detail, one work-group that has the whole GPU stands for them all.
    detailed = builder.in_detail(gpus)
    slots = np.where(detailed, gpu.compute_units * step.occupancy, 1)
    grid = (
        np.minimum(slots, kernel.items) if step.persistent else np.where(detailed, kernel.items, 1)
    )
    workers = np.where(detailed, kernel.worker(False).number, kernel.worker(True).number)
    time_ps = np.minimum(tiles.flops * 1e12 / gpu.flops_per_s * slots, 1e18).round()
    own_shares = builder.shares(gpus, step.occupancy)
    return lanes(gpus, code, np.arange(count), workers, grid, grid, time_ps, own_shares)


class _Kernel:
    """Work-groups share a list of items: produce each tile, then take in each owned one."""

    def __init__(self, builder: Builder, step: KernelStep, tiles: _Tiles, gpus: np.ndarray) -> None:
        self.builder, self.step, self.tiles, self.count = builder, step, tiles, len(gpus)
        self.members = builder.constants(gpus)
        self.reduces = step.op.endswith("all_reduce")
        self.produced = tiles.owned * self.count
        self.items = self.produced + (tiles.owned + self.reduces if step.fused else 0)
        self.first_flag = builder.unnamed_flags(tiles.owned)
        self.results_flag = builder.private_flag("reduced tiles")

    def worker(self, quiet: bool) -> Routine:
        code = self.builder.routine(4, self.step.op, quiet)
        position, first, stride, tile_ps = code.arguments
        owned = self.tiles.owned
        with code.loop(first, self.items, stride) as item:
            with code.when_less(item, self.produced):
                self._produce(code, position, item, tile_ps)
            with code.when_less(self.produced - 1, item):
                tile = code.let(item - self.produced)
                with code.when_less(tile, owned):
                    self._take_in(code, position, tile)
                with code.when_less(owned - 1, tile):
                    code.wait(self.results_flag, owned * (self.count - 1))
        return code

    def _produce(self, code: Routine, position: Operand, item: Operand, tile_ps: Operand) -> None:
        tiles, label, peers = self.tiles, self.builder.label("tile"), self.count - 1
        if not self.step.fused:
            code.compute(tile_ps, label, tiles.read_bytes, tiles.result_bytes)
            return
        owner, tile = code.let(item // tiles.owned), code.let(item % tiles.owned)
        if self.step.peers_first:
            code.assign(owner, position)
            with code.when_less(item, tiles.owned * peers):
                code.assign(owner, (position + 1 + item % peers) % self.count)
                code.assign(tile, item // peers)
        stored_bytes = code.let(0)
        with code.when_equal(owner, position):
            code.assign(stored_bytes, tiles.result_bytes)
        code.compute(tile_ps, label, tiles.read_bytes, stored_bytes)
        code.write(load(owner + self.members), tiles.result_bytes, tile + self.first_flag)

    def _take_in(self, code: Routine, position: Operand, tile: Operand) -> None:
        code.wait(tile + self.first_flag, self.count)
        code.forget(tile + self.first_flag)
        if self.reduces:
            size_bytes = self.tiles.result_bytes
            code.compute(0, self.builder.label("reduce"), size_bytes * self.count, size_bytes)
            with code.loop(position + 1, position + self.count) as peer:
                code.write(load(peer % self.count + self.members), size_bytes, self.results_flag)
