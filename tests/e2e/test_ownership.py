"""The coordinator keeps its directory, or says in its log why it has not."""

import os
import shutil
import signal
import sqlite3

import pytest

from harness import PATIENCE, gate, is_alive, need, parent_of, until


def test_a_coordinator_in_another_pid_namespace_is_not_taken_for_dead(started):
    need("unshare")
    if os.geteuid() != 0:
        pytest.skip("a pid namespace needs root")
    container = ["unshare", "--pid", "--fork", "--mount-proc", started.binary]
    before = started.status()["coordinator"]
    assert "runs already" in started.execute(*container, "resume").stderr
    assert started.execute(*container, "run", "echo", "hello").stdout == "hello\n"
    assert started.status()["coordinator"] == before


def test_a_directory_that_is_out_of_sight_is_waited_for(started):
    run = started.background("run", "sh", "-c", f"{gate()}; seq 100000; touch done")
    started.running()
    away = started.dir.rename(started.home / "away")
    (started.home / "go").touch()
    until(lambda: "out of sight" in (away / "coordinator.log").read_text())
    until((started.home / "done").exists)
    away.rename(started.dir)
    assert len(run.communicate(timeout=PATIENCE)[0].split()) == 100000
    assert (run.returncode, started.task(1)["attempts"]) == (0, 1)


@pytest.mark.parametrize("pattern", ["journal.db*", "journal.db", "journal.db-wal"])
def test_a_deleted_journal_is_written_again(started, pattern):
    started("run", "echo", "before")
    for path in started.dir.glob(pattern):
        path.unlink()
    job = started.submit("echo", "after")
    started.kill_coordinator()
    started("resume")
    assert started("output", 1, job, "--follow").stdout == "before\nafter\n"
    assert "had been deleted" in started.log()


def test_a_log_that_is_replaced_by_a_copy_loses_no_later_commit(started):
    started("run", "echo", "before")
    log = started.dir / "journal.db-wal"
    shutil.copy(log, started.dir / "copy").rename(log)
    job = started.submit("echo", "after")
    started.kill_coordinator()
    started("resume")
    assert started("output", 1, job, "--follow").stdout == "before\nafter\n"


def test_the_log_says_that_the_directory_was_deleted(started):
    with (started.dir / "coordinator.log").open() as log:
        shutil.rmtree(started.dir)
        until(lambda: not started.processes())
        assert "has been deleted" in log.read()


def test_the_log_says_that_a_coordinator_was_killed_with_its_watchdog(started):
    started.kill_coordinator()
    started("resume")
    assert "ended without stopping" in started.log()


def test_a_read_that_fails_refuses_one_request(started):
    started("run", "true")
    started("stop")
    journal = sqlite3.connect(started.dir / "journal.db")
    with journal:
        journal.execute("UPDATE specs SET numbers = x'ff', spec = x'ff'")
    journal.close()
    started("start")
    before = started.status()["coordinator"]
    for command in (["tasks", 1], ["retry", 1], ["submit", "--after", "1.1", "true"]):
        assert "damaged" in started.refusal(*command)
    started("run", "true")
    assert started.status()["coordinator"] == before


@pytest.mark.parametrize("by_signal", [False, True])
def test_a_stop_is_not_forgotten_in_a_crash(started, by_signal):
    started.submit_sh("trap 'touch warned' TERM; touch up; while :; do sleep 0.02; done")
    until((started.home / "up").exists)
    pid = started.status()["coordinator"]["pid"]
    if by_signal:
        os.kill(parent_of(pid), signal.SIGTERM)
    else:
        client = started.background("stop", "--cancel")
    until((started.home / "warned").exists)
    if not by_signal:
        client.kill()
    os.kill(pid, signal.SIGKILL)
    until(lambda: not started.processes())
    assert "is stopped" in started("status").stdout
    assert started.task(1)["state"] == ("waiting" if by_signal else "cancelled")


def test_a_command_of_exec_ends_with_its_client_across_a_restart(started):
    node = started.rows("workers")[0]["node"]
    client = started.background("exec", node, "sh", "-c", "echo $$; exec sleep 600")
    pid = int(client.stdout.readline())
    started.kill_coordinator()
    client.kill()
    started("resume")
    until(lambda: not is_alive(pid))
