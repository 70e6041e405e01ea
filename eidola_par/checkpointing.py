"""Saves a run between two windows, and takes it up again on any number of ranks."""

import dataclasses
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from eidola_par.config.fingerprint import digests
from eidola_par.engine import jit
from eidola_par.engine.ranks import Ranks
from eidola_par.errors import InputError
from eidola_par.models import harvest
from eidola_par.models.setup import Share
from eidola_par.models.snapshot import load_snapshots, take_snapshot
from eidola_par.plan import Plan
from eidola_par.playing import Alone
from eidola_par.results import checkpoint, layout
from eidola_par.results.checkpoint import Manifest
from eidola_par.results.store import RowStore, Segment
from eidola_par.version import __version__

_BLOCK_BYTES = 1 << 24
_ALONE = "alone/"  # before the tables of a job that is being timed alone


def open_manifest(folder: Path, plan: Plan) -> Manifest:
    """The checkpoint to go on from, or a new manifest. Refuses the checkpoint of another run."""
    version = f"{__version__} ({jit.source_digest()})"
    new = Manifest(version, plan.experiment.written, digests(plan.experiment.resolved))
    old = checkpoint.read_manifest(folder)
    if not (old and old.generation):
        checkpoint.write_manifest(folder, new)
        return new
    advice = "resume it as it was, or discard it with `eidola run --restart`"
    if old.version != version:
        raise InputError(
            f"this checkpoint is from Eidola {old.version}, not {version}; {advice}", folder
        )
    for name in old.inputs | new.inputs:
        if old.inputs.get(name) != new.inputs.get(name):
            raise InputError(
                f"this checkpoint is from other input: {name} differs; {advice}", folder
            )
    for saved in old.ranks:
        if _checksum(folder / saved["file"]) != saved["checksum"]:
            raise InputError(f"this checkpoint is damaged: {saved['file']} has changed", folder)
        for name, start_bytes, length, table in saved["segments"]:
            needed_bytes = start_bytes + length * layout.dtype_of(table).itemsize
            if not (folder / name).is_file() or (folder / name).stat().st_size < needed_bytes:
                raise InputError(
                    f"this checkpoint is damaged: {name} is missing or cut off", folder
                )
    return old


def _checksum(path: Path) -> int | None:
    checksum = 0
    try:
        with open(path, "rb") as file:
            while block := file.read(_BLOCK_BYTES):
                checksum = zlib.crc32(block, checksum)
    except OSError:
        return None
    return checksum


def _tables(share: Share, ranks: Ranks) -> dict[str, np.ndarray]:
    tallies = harvest.tallies(share, ranks)
    return take_snapshot(share) | (tallies if ranks.rank == 0 else {})


def save(
    folder: Path, previous: Manifest, share: Share, store: RowStore, ranks: Ranks, time_ps: int,
    alone: Alone | None,
) -> Manifest:  # fmt: skip
    harvest.empty_logs(share, store, even_if_short=True)
    store.make_durable()
    shares = {"": share} | ({_ALONE: alone.share} if alone else {})
    tables = {
        prefix + table: rows
        for prefix, own in shares.items()
        for table, rows in _tables(own, ranks).items()
    }
    name, places, checksum = f"state-{previous.generation + 1}-{ranks.rank}", {}, 0
    with open(folder / name, "wb") as file:
        for table, rows in tables.items():
            data = np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data
            places[table], checksum = (file.tell(), file.write(data)), zlib.crc32(data, checksum)
        file.flush()
        os.fsync(file.fileno())
    segments = [
        (s.path.name, s.start_bytes, s.length, t) for t, own in store.segments.items() for s in own
    ]
    saved: list[dict[str, Any]] = ranks.gather({
        "file": name, "places": places, "checksum": checksum, "segments": segments,
        "doublings": {prefix: int(own.state.metering["doublings"]) for prefix, own in shares.items()},
        "alone": alone and [alone.job, alone.next_ps],
    })  # fmt: skip

    def commit() -> Manifest:
        files = [file for one in saved for file in (one["file"], *(s[0] for s in one["segments"]))]
        manifest = dataclasses.replace(
            previous, generation=previous.generation + 1, time_ps=time_ps, ranks=saved,
            files=sorted(set(files)),
        )  # fmt: skip
        checkpoint.write_manifest(folder, manifest)
        checkpoint.tidy(folder, also_keep=("plan",))
        return manifest

    return ranks.on_first(commit)


def restore(folder: Path, manifest: Manifest, share: Share, store: RowStore, ranks: Ranks) -> None:
    _load(folder, manifest, "", share, ranks)
    if ranks.rank == 0:  # first among the ranks, so its rows of any key come first
        for saved in manifest.ranks:
            for name, start_bytes, length, table in saved["segments"]:
                segment = Segment(folder / name, start_bytes, layout.dtype_of(table), length)
                store.segments[table].append(segment)


def restore_alone(folder: Path, manifest: Manifest, alone: Alone) -> None:
    """If the checkpoint was made while this job was being timed."""
    job, next_ps = (manifest.ranks and manifest.ranks[0]["alone"]) or (None, 0)
    if job == alone.job:
        _load(folder, manifest, _ALONE, alone.share, alone.ranks)
        alone.next_ps = next_ps


def _load(folder: Path, manifest: Manifest, prefix: str, share: Share, ranks: Ranks) -> None:
    files = [np.memmap(folder / saved["file"], np.uint8, "r") for saved in manifest.ranks]

    def read(rank: int, table: str, like: Any) -> np.ndarray:
        start, size_bytes = manifest.ranks[rank]["places"][prefix + table]
        rows = np.asarray(files[rank][start : start + size_bytes]).view(like.dtype)
        return rows.reshape(-1, *like.shape[1:])

    load_snapshots(share, read, [saved["doublings"][prefix] for saved in manifest.ranks])
    if ranks.rank == 0:
        harvest.restore_tallies(share, lambda table, like: read(0, table, like))
