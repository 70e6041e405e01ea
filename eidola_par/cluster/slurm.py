"""Writes and submits batch scripts."""

import json
import re
import secrets
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eidola_par.config.fingerprint import files_of, paths_in
from eidola_par.config.presets import is_file
from eidola_par.errors import InputError, RunError

PYTHON = shlex.join([sys.executable, "-P", "-m"])
_PLUGIN_PROBE = f"{PYTHON} eidola_par.cluster.plugin"
_LARGEST_COPIED_BYTES = 1 << 30
_STOPPED = 75

# Slurm sends the signal up to a minute early, and a checkpoint and a result must follow it.
_RUN_DEFAULTS = ("--requeue", "--signal=USR1@120", "--open-mode=append", "--output=eidola-%j.out")


@dataclass
class Batch:
    """A script, and the folder that will hold it and a frozen copy of its input."""

    folder: Path
    settings: dict[str, Any]
    script: str = ""

    @classmethod
    def beside(cls, output: Path, settings: dict[str, Any]) -> "Batch":
        folder = output.absolute().with_name(f"{output.name}.job-{secrets.token_hex(3)}")
        return cls(folder, json.loads(json.dumps(settings, default=str)))

    @property
    def config(self) -> Path:
        return self.folder / "settings.yaml"

    def write_script(self, options: Sequence[str], setup: Sequence[str], body: list[str]) -> None:
        lines = ["#!/bin/bash", *_directives(["--job-name=eidola", *options]), ""]
        if setup:
            lines += ["set -e", *setup, "set +e", ""]
        self.script = "\n".join([*lines, *body, ""])

    def submit(self) -> str:
        """Returns the job's id."""
        if not shutil.which("sbatch"):
            raise InputError("sbatch was not found; --dry-run prints the script")
        try:
            self._freeze()
        except OSError as error:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise InputError(f"cannot write here: {error.strerror}", self.folder) from error
        done = subprocess.run(
            ["sbatch", "--parsable", self.folder / "job.sbatch"], capture_output=True, text=True
        )
        job = done.stdout.strip().partition(";")[0]
        if not job:
            shutil.rmtree(self.folder)
            raise InputError(f"sbatch gave no job: {done.stderr.strip()}")
        if done.returncode:  # with --wait, the job's own status
            raise RunError(f"job {job} ended with status {done.returncode}")
        return job

    def _freeze(self) -> None:
        self.folder.mkdir()
        for index, section in enumerate(paths_in(self.settings)):
            source = Path(section["path"]).absolute()
            files = files_of(source)
            section["path"] = str(source)
            if files and sum(file.stat().st_size for file in files) <= _LARGEST_COPIED_BYTES:
                section["path"] = str(copy := self.folder / f"input{index}" / source.name)
                (copy if source.is_dir() else copy.parent).mkdir(parents=True)
                for file in files:
                    shutil.copyfile(file, copy / file.name if source.is_dir() else copy)
        if is_file(preset := str(self.settings["system"].get("preset"))):
            self.settings["system"]["preset"] = str(
                shutil.copy(preset, self.folder / "system.yaml")
            )
        self.config.write_text(json.dumps(self.settings, indent=1, ensure_ascii=False), "utf-8")
        (self.folder / "job.sbatch").write_text(self.script)


def run_script(
    batch: Batch, output: Path, arguments: list[str], options: Sequence[str], setup: Sequence[str],
    plugin: str | None,
) -> None:  # fmt: skip
    """A job that requeues itself when it is stopped; `run` then goes on from the checkpoint."""
    if not plugin and not setup:
        plugin = subprocess.run(
            shlex.split(_PLUGIN_PROBE), capture_output=True, text=True
        ).stdout.strip()
    # Set-up lines may load another MPI, so then the job itself must look.
    chosen = shlex.quote(plugin) if plugin else f'"$({_PLUGIN_PROBE})"'
    command = shlex.join(["run", str(batch.config), "-o", str(output.absolute()), *arguments])
    batch.write_script([*_RUN_DEFAULTS, *options], setup, [
        f"srun --mpi={chosen} {PYTHON} eidola_par {command}",
        "status=$?",
        f'if [ "$status" = {_STOPPED} ]; then scontrol requeue "$SLURM_JOB_ID"; fi',
        'exit "$status"',
    ])  # fmt: skip


def array_script(
    batch: Batch, folder: Path, arguments: list[str], tasks: int, options: Sequence[str],
    setup: Sequence[str],
) -> None:  # fmt: skip
    command = shlex.join(["sweep", str(batch.config), "-o", str(folder.absolute()), *arguments])
    batch.write_script([f"--array=1-{tasks}", "--output=eidola-%A_%a.out", *options], setup, [
        f'{PYTHON} eidola_par {command} --part "$SLURM_ARRAY_TASK_ID/{tasks}"',
    ])  # fmt: skip


def _directives(options: Sequence[str]) -> list[str]:
    """A line for each option and its values. sbatch reads quotes and backslashes as a shell does."""
    lines: list[str] = []
    for index, word in enumerate(options):
        if not word.isprintable():
            raise InputError(f"the Slurm option {word!r} has a control character")
        quoted = (
            word if re.fullmatch(r"[\w%+,./:=@-]+", word) else json.dumps(word, ensure_ascii=False)
        )
        if word.startswith("-"):
            lines.append(f"#SBATCH {quoted}")
        elif options[index - 1].startswith("-") and "=" not in options[index - 1]:
            lines[-1] += f" {quoted}"
        else:
            raise InputError(f"{word!r} is not a Slurm option; options follow CONFIG")
    return lines
