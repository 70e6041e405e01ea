"""A device's access to a host: through the IOMMU, then the cache, then the memory."""

from eidola_par.engine.enqueue import post_copy
from eidola_par.engine.jit import compiled, inlined, only_with
from eidola_par.engine.state import Record, State
from eidola_par.models import memory
from eidola_par.models.hosts import paths
from eidola_par.models.hosts.records import ADDRESS_GRAIN_BYTES, CACHE_BLOCK_BYTES, CACHE_WAYS
from eidola_par.models.meters import charge_gpu, charge_gpu_control
from eidola_par.models.records import Kind, Mark
from eidola_par.models.wire import payload_bytes
from eidola_par.results.layout import GpuControl, GpuCounter


@inlined
def _size_bytes(train: Record) -> int:
    return train["size_bytes"] if train["marks"] & Mark.REQUEST else payload_bytes(train)


@only_with("hosts")
def arrive(s: State, row: int, train: Record) -> None:
    """At a host, or a doorbell at a GPU."""
    engine, now_ps = s.engines[row], train["time_ps"]
    if not engine["is_host"]:
        paths.fetch(s, row, train)
        return
    ready_ps = now_ps
    if s.hosting["page_bytes"] and train["flow"] >= 0:
        ready_ps = _translate(s, row, train)
    if s.hosting["page_bytes"] and not train["marks"] & Mark.REQUEST:  # writes stay in order
        engine["ordered_ps"] = ready_ps = max(ready_ps, engine["ordered_ps"])
    if ready_ps == now_ps:
        go_on(s, row, train)
        return
    charge_gpu_control(s, row, GpuControl.TRANSLATION_PS, now_ps, ready_ps, ready_ps - now_ps)
    later = post_copy(s, train, s.gpus[row]["unit"], train["inlet"], train["sequence"], ready_ps)
    later["kind"] = Kind.TRANSLATED
    if not train["marks"] & Mark.REQUEST:
        later["span_ps"] = max(0, now_ps + train["span_ps"] - ready_ps)


@compiled
def _look_up(s: State, engine: Record, first: int, sets: int, ways: int, key: int) -> int:
    """The line that has a key or, as -1 - line, the least recently used, which now has it."""
    engine["accesses"] += 1
    oldest = first = first + key % sets * ways
    for line in range(first, first + ways):
        if s.lines[line]["key"] == key + 1:
            s.lines[line]["used"] = engine["accesses"]
            return line
        if s.lines[line]["used"] < s.lines[oldest]["used"]:
            oldest = line
    s.lines[oldest]["key"], s.lines[oldest]["used"] = key + 1, engine["accesses"]
    return -1 - oldest


@inlined
def _units(train: Record, unit_bytes: int) -> tuple[int, int]:
    """The first page or block that a train touches, and the one after its last."""
    address = int(train["flow"]) * ADDRESS_GRAIN_BYTES
    return address // unit_bytes, (address + max(1, _size_bytes(train)) - 1) // unit_bytes + 1


@inlined
def _translate(s: State, row: int, train: Record) -> int:
    """When all of a train's pages are known."""
    engine, iommu, now_ps = s.engines[row], s.hosting, train["time_ps"]
    first_tlb, ready_ps, misses = engine["first_line"] + iommu["micro_tlb"], now_ps, 0
    first, end = _units(train, iommu["page_bytes"])
    for page in range(first, end):
        near = _look_up(s, engine, engine["first_line"], 1, iommu["micro_tlb"], page)
        if near < 0:
            near, asked_ps = -1 - near, now_ps + iommu["micro_ps"] + iommu["tlb_ps"]
            far = _look_up(s, engine, first_tlb, iommu["tlb"] // iommu["ways"], iommu["ways"], page)
            if far < 0:
                far, misses = -1 - far, misses + 1
                s.lines[far]["ready_ps"] = _walk(s, row, first_tlb + iommu["tlb"], asked_ps, now_ps)
            s.lines[near]["ready_ps"] = max(asked_ps, s.lines[far]["ready_ps"])
        ready_ps = max(ready_ps, now_ps + iommu["micro_ps"], s.lines[near]["ready_ps"])
    charge_gpu_control(s, row, GpuControl.TLB_HITS, now_ps, now_ps, end - first - misses)
    charge_gpu_control(s, row, GpuControl.TLB_MISSES, now_ps, now_ps, misses)
    return ready_ps


@inlined
def _walk(s: State, row: int, first_walker: int, asked_ps: int, now_ps: int) -> int:
    """The walker that is free first reads one line after another, each as slowly as the memory is busy."""
    walker, reads = first_walker, s.hosting["walk_reads"]
    for other in range(first_walker, first_walker + s.hosting["walkers"]):
        if s.lines[other]["ready_ps"] < s.lines[walker]["ready_ps"]:
            walker = other
    start_ps = max(asked_ps, s.lines[walker]["ready_ps"])
    s.lines[walker]["ready_ps"] = end_ps = start_ps + reads * memory.steal_lines(
        s, row, now_ps, reads
    )
    charge_gpu(s, row, GpuCounter.DATA_READS, start_ps, end_ps, reads)
    return end_ps


@only_with("hosts")
def go_on(s: State, row: int, train: Record) -> None:
    engine, hosting, now_ps = s.engines[row], s.hosting, train["time_ps"]
    tail_ps = now_ps + (0 if train["marks"] & Mark.REQUEST else train["span_ps"])
    if not (hosting["cache_sets"] and engine["is_socket"] and train["flow"] >= 0):
        memory.take_in(s, row, train, tail_ps, 1.0)
        return
    lines = engine["first_line"] + hosting["micro_tlb"] + hosting["tlb"] + hosting["walkers"]
    first, end = _units(train, CACHE_BLOCK_BYTES)
    misses = 0
    for block in range(first, end):
        misses += _look_up(s, engine, lines, hosting["cache_sets"], CACHE_WAYS, block) < 0
    charge_gpu_control(s, row, GpuControl.CACHE_HITS, now_ps, now_ps, end - first - misses)
    charge_gpu_control(s, row, GpuControl.CACHE_MISSES, now_ps, now_ps, misses)
    if misses or (s.memories[row]["requesters"] and not train["marks"] & Mark.REQUEST):
        memory.take_in(s, row, train, tail_ps + hosting["cache_ps"], misses / (end - first))
    elif train["marks"] & Mark.LAST:
        memory.land_later(s, row, train, tail_ps + hosting["cache_ps"])
