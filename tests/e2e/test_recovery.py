"""The coordinator, an agent or the whole node dies, freezes or runs out of time."""

import contextlib
import os
import shutil
import signal

import pytest

from harness import PATIENCE, gate, is_alive, lines_of, parent_of, until


def test_running_tasks_and_waiting_clients_do_not_notice_a_killed_coordinator(pilot):
    pilot("start", "--per-node", 3)
    runs = [
        pilot.background("run", *ranks, "sh", "-c", f"echo a; {gate()}; echo b")
        for ranks in ([], ["-n", 2])
    ]
    before = pilot.running(3)
    for _ in range(3):
        os.kill(pilot.status()["coordinator"]["pid"], signal.SIGKILL)
        assert pilot.rows("ps") == before
    (pilot.home / "go").touch()
    outputs = [run.communicate(timeout=PATIENCE)[0] for run in runs]
    assert [sorted(out.split()) for out in outputs] == [["a", "b"], ["a", "a", "b", "b"]]
    assert [row["attempts"] for row in pilot.rows("tasks", "all")] == [1, 1]


def test_no_task_is_lost_or_run_twice_whenever_the_coordinator_is_killed(started):
    run = started.background(
        "run", "--array", "1-4000", "sh", "-c", "echo $PILOT_TASK | tee -a ledger"
    )
    for count in range(300, 2700, 300):
        until(lambda count=count: len(lines_of(started.home / "ledger")) > count)
        os.kill(started.status()["coordinator"]["pid"], signal.SIGKILL)
    shown = run.communicate(timeout=PATIENCE)[0]
    for numbers in (
        shown.split(),
        lines_of(started.home / "ledger"),
        started("output", 1).stdout.split(),
    ):
        assert sorted(map(int, numbers)) == list(range(1, 4001))


def test_resume_takes_up_what_happened_meanwhile(started):
    run = started.background("run", "sh", "-c", f"echo up; {gate()}; seq 5000000; touch done")
    assert run.stdout.readline() == "up\n"
    started.kill_coordinator()
    assert "pilot resume" in started.refusal("run", "true")
    (started.home / "go").touch()
    until((started.home / "done").exists)  # 39 MB, which the node has had to spool
    started("resume")
    assert run.stdout.read() == "".join(f"{number}\n" for number in range(1, 5_000_001))
    assert started.task(1)["attempts"] == 1
    assert "runs already" in started("resume").stderr
    assert len(started.status()["blocks"]) == 1


def test_a_coordinator_that_keeps_dying_is_given_up(started):
    for _ in range(11):
        os.kill(pid := started.status()["coordinator"]["pid"], signal.SIGKILL)
        until(lambda pid=pid: not is_alive(pid))
    until(lambda: started.status()["coordinator"] is None)


def test_without_a_coordinator_all_ends_after_the_lease(pilot):
    pilot("start", "--lease", "5s")
    run = pilot.background("run", "sh", "-c", "echo up; exec sleep 600")
    assert run.stdout.readline() == "up\n"
    pilot.kill_coordinator()
    assert run.wait(PATIENCE) == 125
    assert "pilot resume" in run.stderr.read()
    until(lambda: not pilot.processes())


def test_a_frozen_agents_task_is_ended_before_it_runs_elsewhere(pilot):
    pilot("start", "--per-node", 1, "--lease", "5s")
    code = "echo attempt $PILOT_ATTEMPT; if [ $PILOT_ATTEMPT = 1 ]; "
    code += "then echo $$ >pid; exec sleep 600; fi; ! kill -0 $(cat pid)"
    job = pilot.submit_sh(code)
    pilot.running()
    agent = pilot.rows("workers")[0]["agent_pid"]
    os.kill(agent, signal.SIGSTOP)
    pilot("start", "--per-node", 1)
    pilot("wait", job)
    assert not is_alive(agent)
    assert pilot("output", job).stdout == "attempt 2\n"
    assert pilot.task(job)["state"] == "succeeded"


def test_a_task_that_kills_its_node_at_once_fails_after_five_tries(pilot):
    pilot("start", "--per-node", 1)
    supervisor = parent_of(pilot.rows("workers")[0]["agent_pid"])
    code = "echo >>tries; "
    code += (
        f"read agent rest </proc/{supervisor}/task/{supervisor}/children; kill -9 $agent; sleep 600"
    )
    assert (
        "interrupted 5 times, the last because the agent"
        in pilot("run", "sh", "-c", code, status=None).stderr
    )
    assert len(lines_of(pilot.home / "tries")) == 5
    pilot("run", "true")


def test_tasks_are_warned_before_the_walltime_and_handed_back(pilot):
    pilot("start", "--per-node", 2, "--walltime", "12s", "--warn-before", "9s")
    # It needs longer to save its state than a cancelled task is given.
    saver = pilot.submit_sh("trap 'sleep 5.5; touch saved; exit 0' TERM; sleep 600 & wait")
    too_long = pilot.submit("--time", "10s", "touch", "started")
    assert "walltime" in pilot("wait", "all", status=125).stderr
    assert [path.name for path in pilot.home.glob("s*")] == ["saved"]
    assert [
        (pilot.task(job)["state"], pilot.task(job)["attempts"]) for job in (saver, too_long)
    ] == [
        ("waiting", 1),
        ("waiting", 0),
    ]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR2, signal.SIGALRM, signal.SIGKILL])
def test_a_task_that_the_scheduler_signals_first_is_not_blamed(started, number):
    job = started.submit("--array", "1-2", "sleep", 600)
    tasks = [row["pid"] for row in started.running(2)]
    workers = started.rows("workers")
    agent = workers[0]["agent_pid"]
    node = [parent_of(agent), agent, *(row["pid"] for row in workers)]
    for pid in tasks:
        os.kill(pid, number)
    until(lambda: not any(map(is_alive, tasks)))
    for pid in node:
        with contextlib.suppress(ProcessLookupError):  # the first signals may have ended it
            os.kill(pid, number)
    started("wait", job, status=125)
    assert {row["state"] for row in started.rows("tasks", job)} == {"waiting"}


@pytest.mark.parametrize("shape", [[], ["--memory", "1M"]])
def test_a_node_on_which_everything_fails_is_set_aside(pilot, shape):
    pilot("start", "--per-node", 2, "--wait", "--setup", "export BROKEN=1")
    for _ in range(3):
        pilot("start", "--per-node", 2, "--dir", pilot.dir)
    job = pilot.submit_sh(
        '[ -z "$BROKEN" ] || exit 127; sleep 0.2', "--array", "1-400", "--retries", 1, *shape
    )
    pilot("wait", job)
    assert [len(block["set_aside"]) for block in pilot.status()["blocks"]] == [1, 0, 0, 0]
    assert "set aside" in pilot("status").stdout

    pilot("run", "--array", "1-50", "--retries", 1, *shape, "false", status=1)
    pilot("run", "--array", "1-50", "true")


def test_a_job_that_fails_everywhere_holds_no_node_back_from_the_next(started):
    started("start", "--per-node", 2)
    started("run", "--array", "1-100", "false", status=1)
    started("run", "true")
    started.submit_sh(gate(), "--array", "1-9")
    started.running(4)


def test_wait_times_out_on_a_frozen_coordinator(started):
    job = started.submit_sh(gate())
    pid = started.status()["coordinator"]["pid"]
    os.kill(pid, signal.SIGSTOP)
    started("wait", job, "--timeout", "1s", status=124)
    os.kill(pid, signal.SIGCONT)


def test_a_deleted_pilot_does_not_harm_the_next_in_its_place(started):
    old = started.processes()
    shutil.rmtree(started.dir)
    started("start")
    started("run", "echo", "new")
    until(lambda: not any(map(is_alive, old)))
    assert started.status()["coordinator"]
    started("stop")
    assert started("output", 1).stdout == "new\n"


def test_deleting_the_directory_ends_the_pilot(started):
    shutil.rmtree(started.dir)
    until(lambda: not started.processes())
