"""Cuts, kills and takeovers across real hosts."""

import os
import signal

import pytest

from harness import PATIENCE, gate, is_alive, lines_of, parent_of, script, until


def on_host(cluster, user, host, *arguments, **options):
    prefix, user.prefix = user.prefix, [*cluster.command, "exec", "-u", "tester", host]
    try:
        return user(*arguments, **options)
    finally:
        user.prefix = prefix


@pytest.fixture
def cut(cluster):
    yield lambda node: cluster.control("cut", node)
    cluster.control("heal", "node2")


def test_a_cut_that_heals_within_the_lease_costs_nothing(cluster, user, cut):
    user("start", "--site", "slurm", "--nodes", 2, "--per-node", 1, "--wait")
    job = user.submit_sh(f"echo a; {gate()}; echo b; echo >>ledger", "--array", "1-2")
    user.running(2)
    cut("node2")
    (user.home / "go").touch()
    until(lambda: len(lines_of(user.home / "ledger")) == 2)
    cluster.control("heal", "node2")
    assert user("output", job, "--follow").stdout == "a\nb\na\nb\n"
    assert {row["attempts"] for row in user.rows("tasks", job)} == {1}


def test_past_the_lease_a_task_runs_elsewhere_and_never_beside_itself(cluster, user, cut):
    user("start", "--site", "slurm", "--nodes", 2, "--per-node", 1, "--lease", "5s", "--wait")
    code = "trap '' TERM; exec 9>lock.$PILOT_TASK; flock -n 9 || exit; "
    code += f"[ $PILOT_NODE = node1 ] || sleep 600; {gate()}"
    job = user.submit_sh(code, "--array", "1-2")
    user.running(2)
    cut("node2")
    (user.home / "go").touch()
    user("wait", job)
    cluster.control("heal", "node2")
    assert sorted((row["node"], row["attempts"]) for row in user.rows("tasks", job)) == [
        ("node1", 1),
        ("node1", 2),
    ]


def test_the_other_nodes_work_on_when_one_is_killed(user):
    user("start", "--site", "slurm", "--nodes", 3, "--per-node", 1, "--lease", "5s", "--wait")
    job = user.submit_sh("[ $PILOT_ATTEMPT = 2 ] || exec sleep 600", "-n", 2)
    user.running(2)
    [worker] = [row for row in user.rows("workers") if row["node"] == "node1"]
    for pid in (parent_of(worker["agent_pid"]), worker["agent_pid"], worker["pid"]):
        os.kill(pid, signal.SIGKILL)
    user("wait", job)
    assert [row["node"] for row in user.rows("workers")] == ["node2", "node3"]


def test_a_restart_fails_no_subjob_of_which_a_part_has_finished(user):
    user("start", "--site", "slurm", "--nodes", 2, "--per-node", 1, "--wait")
    code = f"touch up$PILOT_RANK; [ $PILOT_RANK = 1 ] || {gate()}"
    job = user.submit_sh(code, "-n", 2, "--stdout", "shared")
    until((user.home / "up1").exists)
    until(lambda: [row["state"] for row in user.rows("workers")] == ["busy", "idle"])
    os.kill(user.status()["coordinator"]["pid"], signal.SIGKILL)
    user("exec", user.rows("workers")[0]["node"], "touch", "go")  # once that node is back
    user("wait", job)


def test_another_login_host_resumes_and_mpi_runs_on(cluster, user, probe):
    user.env["OMPI_MCA_mpi_yield_when_idle"] = 1
    user("start", "--site", "slurm", "--nodes", 2, "--per-node", 1, "--wait")
    user("start", "--site", "slurm", "--scheduler-arg=--hold")
    # One rank is in MPI_Init, waiting for the other, all the while.
    code = f"echo up; [ $PILOT_RANK = 0 ] || {gate()}; exec {probe('openmpi4')}"
    run = user.background("run", "-n", 2, "sh", "-c", code)
    assert run.stdout.readline() == "up\n"
    assert "runs already" in on_host(cluster, user, "node4", "resume").stderr

    user.kill_coordinator()
    on_host(cluster, user, "node4", "resume")
    (user.home / "go").touch()
    assert run.stdout.read().count('"size": 2') == 2
    assert (run.wait(PATIENCE), user.task(1)["attempts"]) == (0, 1)
    status = user.status()
    assert status["coordinator"]["host"] == "node4"
    assert [block["state"] for block in status["blocks"]] == ["running", "queued"]


def test_a_frozen_coordinator_that_was_replaced_ends_when_it_thaws(cluster, user):
    user("start", "--site", "slurm", "--scheduler-arg=--hold")
    user.submit("true")
    frozen = user.status()["coordinator"]["pid"]
    os.kill(frozen, signal.SIGSTOP)
    on_host(cluster, user, "node4", "resume")
    os.kill(frozen, signal.SIGCONT)
    until(lambda: not is_alive(frozen))
    assert user.submit("true") == 2


def test_another_user_can_read_nothing(cluster, root):
    root.home.chmod(0o755)
    root("start")
    stranger = cluster.login("tester")
    assert "another user" in stranger.refusal("status", "--dir", root.dir)
    assert "Permission denied" in stranger.refusal(
        "status", "--connect", root.dir / "connection.json"
    )


def test_a_requeued_job_is_the_same_block(user):
    script(
        user.home / "bin/sbatch",
        'for a; do shift; [ "$a" = --no-requeue ] || set -- "$@" "$a"; done; '
        'exec /usr/bin/sbatch "$@"',
    )
    user("start", "--site", "slurm", "--wait", "--setup", "echo life $SLURM_RESTART_COUNT.")
    job = user.submit_sh("[ $PILOT_ATTEMPT = 2 ] || exec sleep 600")
    user.running()
    [ticket] = user.queue()
    user.execute("scontrol", "requeue", ticket)
    until(lambda: user.status()["blocks"][0]["state"] == "queued")
    # Slurm fails a job that starts again within the second in which its credential was revoked.
    until(
        lambda: (
            user.execute(
                "scontrol", "update", f"job={ticket}", "StartTime=now+2", status=None
            ).returncode
            == 0
        )
    )
    user("wait", job)
    assert [line for line in lines_of(user.dir / "blocks/1/job.log") if "life" in line] == [
        "life .",
        "life 1.",
    ]
