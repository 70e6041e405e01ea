"""Past one machine: many ranks, and ranks that share only a network."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import eidola_par
from analysis.scenarios import scenario
from eidola_par.cluster.launcher import mpiexec
from tests.cases import cases
from tests.cluster.test_slurm import until
from tests.helpers import SHARED, collective, command_line, experiment, needs_shared, save, system

PEAK = """
import sys, eidola_par, pathlib, os
eidola_par.run(sys.argv[1], sys.argv[2])
status = pathlib.Path("/proc/self/status").read_text()
os.write(1, status.partition("VmHWM:")[2].split()[0].encode() + b" ")
"""


def peaks_mib(config, output, ranks):
    launcher, environment = mpiexec(ranks)
    command = [
        *launcher,
        sys.executable,
        "-c",
        PEAK,
        save(config, output.with_suffix(".yaml")),
        output,
    ]
    return [int(kib) / 1024 for kib in subprocess.check_output(command, env=environment).split()]


def test_check_advises_more_ranks_only_for_dense_runs():
    tree = system(1024, {"kind": "fat_tree", "radix": 16})
    dense = eidola_par.check(experiment(tree, collective("alltoall", "4MiB")), ranks=8)
    assert [row["ranks"] for row in dense["scaling"]] == [1, 2, 4, 8]
    assert (dense["advised_ranks"], 4 < dense["speed_up"] < 8) == (8, True)
    assert dense["memory_bytes"] < dense["scaling"][0]["memory_bytes"]
    sparse = eidola_par.check(
        experiment({"preset": "dgx-h100"}, collective("all_reduce", "8GiB")), ranks=8
    )
    assert sparse["advised_ranks"] == 1


@pytest.mark.cluster
@needs_shared
def test_sixteen_ranks_each_hold_their_share(tmp_path):
    tiny, large = (
        experiment(system(2), collective("all_reduce", 64)),
        scenario(SHARED / "peers", "f", "packet"),
    )
    eidola_par.run(tiny, tmp_path / "warm.h5")
    extra = {}
    for ranks in (1, 16):
        base_mib = max(peaks_mib(tiny, tmp_path / "tiny.h5", ranks))
        extra[ranks] = max(peaks_mib(large, tmp_path / f"{ranks}.h5", ranks)) - base_mib
    print(f"MiB above a two-GPU run, on the fullest rank: {extra}")
    assert eidola_par.diff(tmp_path / "1.h5", tmp_path / "16.h5") == []
    assert extra[16] < extra[1] / 4


@pytest.mark.cluster
def test_many_ranks_on_a_cold_cache_compile_once(tmp_path):
    launcher, environment = mpiexec(12)
    config = save(cases(tmp_path)["idle ranks"], tmp_path / "x.yaml")
    command = [*launcher, *command_line("run", config, "-o", tmp_path / "x.h5")]
    environment["EIDOLA_CACHE_DIR"] = str(tmp_path / "cache")
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr.count("Compiling")) == (0, 1)


@pytest.fixture
def two_hosts():
    """Network namespaces that one virtual cable joins."""
    hosts = [f"eidola{os.getpid()}{side}" for side in "ab"]

    def ip(*words):
        subprocess.run(["ip", *words], check=True)

    try:
        for host in hosts:
            ip("netns", "add", host)
        ip(
            "-n",
            hosts[0],
            "link",
            "add",
            "cable",
            "type",
            "veth",
            "peer",
            "name",
            "cable",
            "netns",
            hosts[1],
        )
        for number, host in enumerate(hosts, 1):
            ip("-n", host, "address", "add", f"192.0.2.{number}/30", "dev", "cable")
            for device in ("cable", "lo"):
                ip("-n", host, "link", "set", device, "up")
        for host in hosts:  # MPI takes only devices that already have a carrier
            until(
                lambda host=host: b"state UP" in subprocess.check_output(["ip", "-n", host, "link"])
            )
        yield hosts
    finally:
        for host in hosts:
            subprocess.run(["ip", "netns", "delete", host])


@pytest.mark.cluster
def test_two_ranks_over_tcp(two_hosts, tmp_path):
    config = save(cases(tmp_path)["packets"], tmp_path / "x.yaml")
    (launcher, *_), environment = mpiexec(2)
    environment |= {
        "MPIR_CVAR_NOLOCAL": "1",
        "FI_PROVIDER": "tcp",
        "FI_TCP_IFACE": "cable",
        "UCX_TLS": "tcp,self",
        "UCX_NET_DEVICES": "cable",
    }
    run = command_line("run", config, "-o", tmp_path / "tcp.h5")
    first, second = (["-n", "1", "ip", "netns", "exec", host, *run] for host in two_hosts)
    subprocess.run([launcher, *first, ":", *second], env=environment, check=True, timeout=120)
    counter = Path("/sys/class/net/cable/statistics/tx_bytes")
    assert (
        int(subprocess.check_output(["ip", "netns", "exec", two_hosts[1], "cat", counter])) > 50_000
    )
    assert eidola_par.diff(tmp_path / "tcp.h5", eidola_par.run(config, tmp_path / "alone.h5")) == []
