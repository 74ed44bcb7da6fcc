"""Nothing outlives its task, and nothing leaves its cores."""

import os
import signal

import pytest

from harness import gate, is_alive, lines_of, script, until

FAMILY = """
if [ $PILOT_ATTEMPT = 2 ]; then
    for pid in $(cat pids.$1); do kill -0 $pid && exit 9; done
    exit 0
fi
sleep 600 & echo $! >>pids.$1
sh -c 'trap "" TERM; echo $$ >>pids.$0; exec sleep 600' $1 &
(setsid sh -c 'echo $$ >>pids.$0; exec sleep 600' $1 &)
"""


def start_family(pilot, name, *options):
    """A plain child, one that ignores TERM, and one in a session of its own."""
    path = pilot.home / "family"
    if not path.exists():
        script(path, FAMILY + "wait")
    job = pilot.submit(*options, "./family", name)
    until(lambda: len(lines_of(pilot.home / f"pids.{name}")) == 3)
    return job, lines_of(pilot.home / f"pids.{name}")


@pytest.mark.parametrize("end", ["cancel", "time limit", "worker killed"])
def test_all_descendants_end_and_a_twin_is_untouched(started, end):
    twin, twins = start_family(started, "twin")
    job, pids = start_family(started, "victim", *(["--time", "3s"] if end == "time limit" else []))
    if end == "cancel":
        started("cancel", job)
    elif end == "worker killed":
        variables = open_environment(pids[0])
        os.kill(started.rows("workers")[int(variables["PILOT_WORKER"])]["pid"], signal.SIGKILL)
    # After a lost worker, the second attempt checks that the first is gone.
    started("wait", job, status=0 if end == "worker killed" else 1)
    assert not any(map(is_alive, pids))
    assert all(map(is_alive, twins))
    assert started.task(twin)["state"] == "running"
    for pid in twins:
        os.kill(int(pid), signal.SIGKILL)


def open_environment(pid):
    with open(f"/proc/{pid}/environ") as file:
        return dict(entry.split("=", 1) for entry in file.read().split("\0") if entry)


def test_what_a_task_leaves_running_is_ended(started):
    pid = started("run", "sh", "-c", "setsid sleep 600 & echo $!").stdout.strip()
    assert not is_alive(pid)


def test_a_cancelled_task_may_clean_up(started):
    job = started.submit_sh("trap 'echo saved; exit 0' TERM; touch ready; sleep 600 & wait")
    until((started.home / "ready").exists)
    started("cancel", job)
    assert started("output", job).stdout == "saved\n"
    assert started.task(job)["state"] == "cancelled"


def test_long_tasks_survive_a_burst_of_short_ones(pilot):
    pilot("start", "--per-node", 6)
    job = pilot.submit_sh(f"[ $((PILOT_TASK % 500)) != 1 ] || {gate()}", "--array", "1-2000")
    until(lambda: pilot.status()["jobs"][0]["tasks"]["succeeded"] == 1996)
    assert [row["task"] for row in pilot.running(4)] == [1, 501, 1001, 1501]
    (pilot.home / "go").touch()
    pilot("wait", job)
    assert {row["attempts"] for row in pilot.rows("tasks", job)} == {1}


def test_ps_gives_the_tasks_own_pid(started):
    started.submit_sh(f"echo $$ >pid; {gate()}")
    [row] = started.running()
    assert [str(row["pid"])] == until(lambda: lines_of(started.home / "pid"))
    assert sorted(worker["state"] for worker in started.rows("workers")) == ["busy", "idle"]


def test_a_dead_agent_is_replaced_and_its_task_runs_again(started):
    job = started.submit_sh("[ $PILOT_ATTEMPT = 2 ] || exec sleep 600")
    [row] = started.running()
    os.kill(started.rows("workers")[0]["agent_pid"], signal.SIGKILL)
    started("wait", job)
    assert not is_alive(row["pid"])


def test_a_task_that_keeps_killing_its_worker_fails(started):
    assert (
        "interrupted 5 times"
        in started("run", "sh", "-c", "kill -9 $PPID; sleep 600", status=1).stderr
    )
    until(lambda: len(started.rows("workers")) == 2)
    started("run", "true")


@pytest.mark.parametrize("workers", [1, 2, 8])
@pytest.mark.parametrize("cores", [1, 2])
def test_workers_keep_to_the_cores_that_the_job_owns(pilot, cores, workers):
    owned = sorted(os.sched_getaffinity(0))[-cores:]
    mask = ",".join(map(str, owned))
    pilot.execute(
        "taskset",
        "-c",
        mask,
        "pilot",
        "start",
        "--per-node",
        workers,
        env={"SLURM_CPUS_ON_NODE": 64},
    )
    shares = [worker["cpus"] for worker in pilot.rows("workers")]
    assert len(shares) == workers
    assert sorted({cpu for share in shares for cpu in share}) == owned
    assert sum(map(len, shares)) == max(workers, len(owned))
    assert ("oversubscribed" in pilot("status").stdout) == (workers > len(owned))

    pilot.submit_sh(gate(), "--array", f"1-{workers}")
    masks = [sorted(os.sched_getaffinity(row["pid"])) for row in pilot.running(workers)]
    assert sorted(masks) == sorted(shares)


def test_the_default_is_one_worker_per_core(pilot):
    pilot("start")
    assert sorted(row["cpus"] for row in pilot.rows("workers")) == [
        [cpu] for cpu in sorted(os.sched_getaffinity(0))
    ]
