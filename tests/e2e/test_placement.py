import os

import pytest

from harness import gate, lines_of, until

CORES = sorted(os.sched_getaffinity(0))


def test_a_task_has_the_cores_that_it_asks_for(pilot):
    pilot("start")
    job = pilot.submit_sh(gate(), "--cores", len(CORES))
    [row] = pilot.running()
    assert sorted(os.sched_getaffinity(row["pid"])) == CORES
    plain = pilot.submit("true")
    assert "busy, with 1 task running" in pilot("why", plain).stdout
    (pilot.home / "go").touch()
    pilot("wait", job, plain)


def test_threads_follow_option_then_cores_then_submitter_then_share(pilot):
    pilot("start", "--per-node", 1)

    def threads(*options, **env):
        return int(pilot("run", *options, "printenv", "OMP_NUM_THREADS", env=env).stdout)

    assert threads("--env", "OMP_NUM_THREADS=9", "--cores", 1, OMP_NUM_THREADS=7) == 9
    assert threads("--cores", 1, OMP_NUM_THREADS=7) == 1
    assert threads(OMP_NUM_THREADS=1) == 1
    assert threads(OMP_NUM_THREADS=len(CORES) + 1) == len(CORES)
    assert threads() == len(CORES)


@pytest.mark.parametrize("tokens", ["GPU-aa,MIG-bb", "2,5"])
def test_gpu_ids_are_handed_out_as_they_are(pilot, tokens):
    pilot("start", "--per-node", 4, env={"CUDA_VISIBLE_DEVICES": tokens})
    code = "mkdir $CUDA_VISIBLE_DEVICES && echo $CUDA_VISIBLE_DEVICES >>seen && "
    code += f"{gate()} && rmdir $CUDA_VISIBLE_DEVICES"
    job = pilot.submit_sh(code, "--gpus", 1, "--array", "1-6")
    pilot.running(2)
    assert (
        pilot("run", "printenv", "CUDA_VISIBLE_DEVICES", env={"CUDA_VISIBLE_DEVICES": "0"}).stdout
        == "\n"
    )
    (pilot.home / "go").touch()
    pilot("wait", job)
    assert set(lines_of(pilot.home / "seen")) == set(tokens.split(","))
    assert pilot("run", "--gpus", 2, "printenv", "CUDA_VISIBLE_DEVICES").stdout == tokens + "\n"


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ("--gpus 1", "needs 1 GPU on one node, and no node has more than 0"),
        ("--cores 9999", "needs 9999 cores on one node"),
        ("--memory 9999G", "of memory on one node"),
        ("-n 3", "needs 3 ranks in one block, and no block has room for more than 2"),
        ("--ranks-per-node 3", "needs 3 ranks on a node"),
        ("--time 1h", "needs --time 1h"),
    ],
)
def test_what_no_block_can_hold_does_not_wait_in_silence(pilot, options, limit):
    pilot("start", "--per-node", 2, "--walltime", "10m", env={"CUDA_VISIBLE_DEVICES": ""})
    assert limit in pilot.refusal("run", *options.split(), "true")
    assert limit in pilot("submit", *options.split(), "true").stderr
    assert limit in pilot("status").stdout
    assert limit in pilot("why", 1).stdout
    waiter = pilot.background("wait", 1)
    assert limit in waiter.stderr.readline()
    pilot("run", "-n", 2, "true")


def test_a_subjob_never_spans_blocks(pilot):
    for _ in range(2):
        pilot("start", "--per-node", 1)
    job = pilot.submit("-n", 2, "true")
    assert "in one block" in pilot("why", job).stdout
    pilot("start", "--per-node", 2)
    pilot("wait", job)


def test_a_wide_subjob_is_not_starved_by_a_stream(started):
    started.submit("--array", "1-100000000", "true")
    until(lambda: started.status()["jobs"][0]["tasks"]["succeeded"] > 200)
    started("run", "-n", 2, "--array", "1-20", "true")


def test_a_reservation_does_not_stay_behind_a_long_task(started):
    started.submit("--array", "1-2", "sleep", 600)
    started.running(2)
    started("start", "--per-node", 2)
    started.submit("--array", "1-100000000", "sleep", 0.05)
    started("run", "-n", 2, "true")


def test_subjobs_that_follow_each_other_closely_all_run(started):
    for _ in range(200):
        started.submit("-n", 2, "true")
    started("wait", "all")


def test_only_what_ends_in_time_is_backfilled(started):
    blocker = started.submit_sh(gate(), "--time", "10m")
    started.running()
    wide = started.submit("-n", 2, "true")
    held_back = [started.submit(*options, "true") for options in ([], ["--time", "1h"])]
    started("run", "--time", "1m", "true")
    started("run", "--time", "1m", "--memory", "1M", "true")
    assert {started.task(job)["state"] for job in (wide, *held_back)} == {"waiting"}
    (started.home / "go").touch()
    started("wait", blocker, wide, *held_back)
    assert all(started.task(wide)["started"] < started.task(job)["started"] for job in held_back)


def test_why_explains_a_failure(started):
    started("run", "sh", "-c", "echo no input >&2; exit 2", status=2)
    assert "exit 2\n  no input\n  `pilot output 1.1 --stderr`" in started("why", "last").stdout
