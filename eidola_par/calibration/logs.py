"""The output of nccl-tests and rccl-tests, as launchers leave it."""

import re
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from eidola_par.config.files import read_text
from eidola_par.errors import InputError

_PREFIX = re.compile(r"^\s*(\[[\d,]+\]<\w+>:|\[\d+\] |\d+: ?)")  # of mpirun and srun
_ROW = re.compile(
    r"\s*(\d{1,15})\s+\d+\s+[a-z]\w*((?:\s+[a-z]+)?(?:\s+-?\d+)?)\s+(\S+)\s+(\d+\.\d+)\s+(\d+\.\d+)\s"
)
OPS = ("reduce_scatter", "all_reduce", "all_gather", "alltoall", "broadcast", "sendrecv", "reduce")
_LEAST_TELLING_GBS = 1.0  # slower rows are printed too coarsely to show busbw / algbw


@dataclass
class Measurement:
    """One sweep over sizes."""

    name: str
    op: str = ""
    gpus: int = 0
    launch: str = "process"
    times_us: dict[int, float] = field(default_factory=dict)  # by bytes; out of place
    per_host: int | None = None


def read_log(path: Path, op: str | None, gpus: int | None) -> list[Measurement]:
    """Each table of a log. The operation and the GPUs are worked out unless they are given."""
    tables: list[_Table] = [_Table(path)]
    named = ""
    for number, raw in enumerate(read_text(path).splitlines(), 1):
        line = _PREFIX.sub("", raw)
        if found := re.search(r"test starting: (\w+)", line):
            named = found[1]
        if threads := re.search(r"nThread (\d+) nGpus (\d+)", line):
            tables.append(_Table(path, number, named, int(threads[1]), int(threads[2])))
        tables[-1].read(line)
    measurements = [table.measurement(op, gpus) for table in tables if table.times_us]
    if not measurements:
        raise InputError("found no nccl-tests table of sizes and times", path)
    return measurements


@dataclass
class _Table:
    path: Path
    line: int = 1
    named: str = ""
    threads: int = 1
    gpus_a_thread: int = 1
    hosts: dict[int, str] = field(default_factory=dict)  # by rank
    is_shortened: bool = False
    times_us: dict[int, float] = field(default_factory=dict)
    factors: list[float] = field(default_factory=list)
    reduces: bool = False
    has_root: bool = False

    def read(self, line: str) -> None:
        if device := re.search(r"#\s+Rank\s+(\d+).*?\bon\s+(\S+)", line):
            self.hosts[int(device[1])] = device[2]
        self.is_shortened |= line.strip("# ") == "..."
        if row := _ROW.match(line):
            try:
                time_us = float(row[3])
            except ValueError:
                return
            if int(row[1]) and 0 < time_us < 1e15:
                self.times_us[int(row[1])] = time_us
            if float(row[4]) >= _LEAST_TELLING_GBS:
                self.factors.append(float(row[5]) / float(row[4]))
            words = row[2].split()
            self.reduces |= any(word.isalpha() and word != "none" for word in words)
            self.has_root |= any(word.isdecimal() for word in words)

    def measurement(self, op: str | None, gpus: int | None) -> Measurement:
        factor = statistics.median(self.factors) if self.factors else None
        op = op or _op_in(self.named) or self._op_from_columns(factor) or _op_in(self.path.name)
        if not op:
            raise InputError(
                "this log does not say its collective; give --op", self.path, self.line
            )
        listed = max(self.hosts, default=-1) + 1
        if not gpus and (self.is_shortened or not listed):
            share = (factor or 1) / (2 if op == "all_reduce" else 1)  # (n - 1) / n
            if share > 0.98:
                raise InputError(
                    "this log does not list its GPUs; give --gpus", self.path, self.line
                )
            gpus = round(1 / (1 - share))
        launch = (
            "single_thread"
            if self.gpus_a_thread > 1
            else "thread"
            if self.threads > 1
            else "process"
        )
        is_whole = len(self.hosts) == listed > 0 and not self.is_shortened
        per_host = listed // len(set(self.hosts.values())) if is_whole else None
        return Measurement(self.path.name, op, gpus or listed, launch, self.times_us, per_host)

    def _op_from_columns(self, factor: float | None) -> str | None:
        """All-gather and all-to-all print the same columns, and so do others on two GPUs."""
        if self.has_root:
            return "reduce" if self.reduces else "broadcast"
        if self.reduces and factor and abs(factor - 1) > 0.002:
            return "all_reduce" if factor > 1 else "reduce_scatter"
        return None


def _op_in(text: str) -> str | None:
    letters = re.sub(r"[^a-z]", "", text.lower())
    return next((name for name in OPS if name.replace("_", "") in letters), None)
