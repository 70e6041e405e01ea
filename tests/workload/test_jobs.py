"""Several jobs on one system."""

import pytest

from tests.helpers import collective, program, system, write

SERVERS = {"preset": "dgx-a100", "gpus": 32}


def jobs(*sizes, **scheduling):
    rows = [{"name": f"j{index}", "gpus": gpus} for index, gpus in enumerate(sizes)]
    return {"jobs": rows, "scheduling": scheduling or None}


def computes(*times):
    return [{"kind": "compute", "time": time, "job": f"j{n}"} for n, time in enumerate(times)]


@pytest.mark.parametrize(
    ("placement", "second"),
    [("packed", [8, 9, 10, 11]), ("pool", [6, 7, 8, 9]), ("spread", [1, 8, 17, 24])],
)
def test_placements(simulate, placement, second):
    rows = simulate(SERVERS, *computes("1us", "1us"), **jobs(6, 4, placement=placement)).summary()[
        "jobs"
    ]
    assert rows[1]["gpus"] == second


def test_the_seed_moves_a_random_placement(simulate):
    first, second = (
        simulate(SERVERS, *computes("1us"), seed=seed, **jobs(8, placement="random")).summary()[
            "jobs"
        ]
        for seed in (1, 2)
    )
    assert first[0]["gpus"] != second[0]["gpus"]


def test_jobs_that_share_a_link_slow_each_other(simulate):
    tree = {"kind": "fat_tree", "radix": 4, "tiers": 2, "oversubscription": 3}
    flow = [(0, write(1, "16MiB", "x")), (1, {"wait": "x"})]
    steps = (program(*flow, job=name) for name in ("j0", "j1"))
    rows = simulate(system(6, tree), *steps, **jobs(2, 2, placement="spread")).summary()["jobs"]
    assert [row["gpus"] for row in rows] == [[0, 3], [1, 4]]
    assert [row["slowdown"] for row in rows] == pytest.approx([2, 2], rel=0.03)


def test_a_queued_job_takes_the_gpus_that_free_up_first(simulate):
    steps = [*computes("950us", "250us"), collective("broadcast", "1MiB", root=2, job="j2")]
    queue = jobs(5, 3, 3, 8, placement="pool", every="100us")
    queue["jobs"][3]["start"] = "1000s"
    result = simulate(system(8), *steps, collective("all_reduce", 64, job="j3"), **queue)
    rows = result.summary()["jobs"]
    assert [row["start_us"] for row in rows] == [0, 0, 300, 1e9]
    assert rows[2]["gpus"] == [5, 6, 7]
    assert result.gpus["received_bytes"][7] < 1024 < result.gpus["received_bytes"][6]
    assert [row["slowdown"] for row in rows] == [1, 1, 1, 1]
    assert (
        result.critical_path.filter(regex="host|comp|serial|prop|queue|sync").sum().sum()
        == result.end_ps
    )


def test_a_job_behind_a_deadlocked_one_never_starts(simulate):
    steps = program((0, {"wait": "never"}), job="j0"), collective("all_reduce", 64, job="j1")
    figures = simulate(system(2), *steps, **jobs(2, 2)).summary()
    assert figures["status"] == "deadlock"
    assert [row["start_us"] for row in figures["jobs"]] == [0, None]


@pytest.mark.parametrize(
    ("step", "more", "message"),
    [
        ({}, jobs(2), "workload.0.job: name one of the `jobs`"),
        ({"job": "j0"}, {}, "there are none"),
        ({"job": "j0"}, jobs(2, 2), "jobs.1: this has no effect"),
        ({"job": "j0"}, jobs(9), "the system has only 8 GPUs"),
        ({"job": "j0", "gpus": 2}, jobs(2), "there is no GPU 2: the job has 2"),
        ({"job": "j0"}, jobs(2, every="1us"), "all jobs fit at once"),
    ],
)
def test_refusals(refusal, step, more, message):
    assert message in refusal(system(8), {"kind": "compute", "time": "1us"} | step, **more)
