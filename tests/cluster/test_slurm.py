"""Batch scripts. Tests marked `cluster` start a one-node Slurm on loopback, and need root."""

import json
import os
import shlex
import subprocess
import time

import pandas
import pytest

import eidola_par
from tests.cluster.test_checkpoints import LONG
from tests.helpers import ROOT, eidola, save

NASTY = 'it\'s "$(touch pwned)" #1 \\x'
SLURM_CONF = """ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={0}/munge.sock,cred_expire=5
StateSaveLocation={0}
SlurmdSpoolDir={0}/spool
SlurmctldPidFile={0}/ctld.pid
SlurmdPidFile={0}/d.pid
SlurmctldLogFile={0}/ctld.log
SlurmdLogFile={0}/d.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
MailProg=/bin/true
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=debug Nodes=ALL Default=YES State=UP
"""


@pytest.fixture(autouse=True)
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return eidola_par.init("incast")[0]


def test_a_dry_run_prints_a_quoted_script_and_writes_nothing(example):
    done = eidola(
        "submit",
        example,
        "--dry-run",
        "-Aproject",
        "-n",
        4,
        "--comment",
        NASTY,
        "-o",
        f"{NASTY}.h5",
    )
    lines = done.stdout.splitlines()
    assert {"#SBATCH -Aproject", "#SBATCH -n 4", "#SBATCH --requeue"} <= set(lines)
    srun = shlex.split(next(line for line in lines if line.startswith("srun")))
    assert (srun[1], srun[srun.index("-o") + 1]) == ("--mpi=pmi2", os.path.abspath(f"{NASTY}.h5"))
    assert sorted(os.listdir()) == ["incast.cm", "incast.yaml"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--comment", "a\ntouch pwned"], "control character"), (["--set", "sed=1"], "unknown key")],
)
def test_a_faulty_submission_is_refused(example, arguments, message):
    done = eidola("submit", example, "--dry-run", *arguments)
    assert (done.returncode, message in done.stderr) == (2, True)


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "spool").mkdir()
    (folder / "slurm.conf").write_text(SLURM_CONF.format(folder))
    subprocess.run(["mungekey", "-c", "-k", folder / "key"], check=True)
    munged = [
        "munged", "-F", "--force", "--key-file", folder / "key", "--socket", folder / "munge.sock",
        "--origin", "127.0.0.1", "--pid-file", folder / "munge.pid", "--seed-file", folder / "seed",
    ]  # fmt: skip
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        patch.setenv("PATH", os.path.dirname(os.sys.executable), prepend=os.pathsep)
        daemons = [subprocess.Popen(munged)]
        try:
            until(lambda: (folder / "munge.sock").exists())
            daemons += [
                subprocess.Popen(["slurmctld", "-D"]),
                subprocess.Popen(["slurmd", "-D", "-N", "localhost"]),
            ]
            until(lambda: "idle" in output("sinfo"))
            yield
            output("scancel", "--user=root")
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait()


def output(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True).stdout


def until(condition, patience_s=240):
    deadline_s = time.monotonic() + patience_s
    while not condition():
        assert time.monotonic() < deadline_s, output("sh", "-c", "squeue; cat *.out")
        time.sleep(0.2)


def queue_is_empty():
    return not output("squeue", "--noheader")


@pytest.mark.cluster
def test_a_submitted_job_runs_what_was_submitted(slurm, example):
    expected = eidola_par.run(example, "expected.h5")
    done = eidola(
        "submit", example, "-o", f"{NASTY}.h5", "-n", 2, "--hold", "--comment", NASTY,
        "--setup", "echo ready > setup.txt",
    )  # fmt: skip
    job = done.stdout.split()[-1]
    example.write_text("nonsense")
    example.with_suffix(".cm").unlink()
    assert output("squeue", "-h", "-o", "%k").strip() == NASTY
    output("scontrol", "release", job)
    until(queue_is_empty)
    assert eidola_par.diff(expected, f"{NASTY}.h5") == []
    assert eidola_par.summary(f"{NASTY}.h5")["ranks"] == 2
    assert (os.path.exists("setup.txt"), os.path.exists("pwned")) == (True, False)


@pytest.mark.cluster
@pytest.mark.parametrize("way", ["submit", "run.sbatch"])
def test_a_signalled_job_is_requeued_and_finishes(slurm, tmp_path, way):
    config = save(LONG | {"workload": LONG["workload"] * 3}, tmp_path / "long.yaml")
    command = ("sbatch", "-n2", ROOT / "jobs/run.sbatch", config, "long.h5")
    job = (eidola("submit", config, "-n2").stdout if way == "submit" else output(*command)).split()[
        -1
    ]
    until((tmp_path / "long.h5.checkpoint" / "manifest.json").exists)
    output("scancel", "--signal=USR1", job)
    until(lambda: os.path.exists("long.h5"))
    assert eidola_par.summary("long.h5")["status"] == "interrupted"
    until(queue_is_empty)
    assert "Restarts=1" in output("scontrol", "show", "job", job)
    assert "Resuming from" in output("sh", "-c", "cat *.out")
    assert eidola_par.diff("long.h5", eidola_par.run(config, "unbroken.h5")) == []


@pytest.mark.cluster
def test_an_array_sweep(slurm, example):
    arguments = (
        "system.network.link.latency=1us,2us",
        "--seeds",
        3,
        "--array",
        4,
        "--slurm",
        "-t 5",
    )
    assert eidola("sweep", example, *arguments, "-o", "grid").returncode == 0
    example.write_text("nonsense")
    until(queue_is_empty)
    assert pandas.read_csv("grid/sweep.csv")["status"].tolist() == ["complete"] * 6


@pytest.mark.cluster
def test_the_array_and_scaling_scripts(slurm, example):
    assert {path.name for path in (ROOT / "jobs").iterdir()} == {
        "run.sbatch",
        "array.sbatch",
        "scaling.sbatch",
    }
    output("sbatch", "--array=1-2", ROOT / "jobs/array.sbatch", example, "grid", "seed=1,2,3")
    output("sbatch", "-n2", ROOT / "jobs/scaling.sbatch", example, "scaling")
    until(queue_is_empty)
    assert pandas.read_csv("grid/sweep.csv")["status"].tolist() == ["complete"] * 3
    assert [json.load(open(f"scaling/{n}.json"))["ranks"] for n in (1, 2)] == [1, 2]  # noqa: SIM115
    assert "identical" in output("sh", "-c", "cat *.out")
