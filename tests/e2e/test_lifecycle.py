"""Starting and stopping pilots, private ones too."""

import json
import os
import re
import signal
import stat

import pytest

from harness import PATIENCE, REFUSED, gate, is_alive, lines_of, need, until


def private_directories(pilot):
    return list(pilot.dir.parent.glob("run-*"))


def test_stop_returns_when_everything_is_gone(started):
    assert len(started.processes()) == 6  # watchdog, coordinator, supervisor, agent and two workers
    started("stop")
    assert started.processes() == []


def test_stop_refuses_while_tasks_are_unfinished(started):
    started.submit_sh(gate(), "--array", "1-3")
    assert "3 unfinished tasks" in started.refusal("stop")
    started("stop", "--cancel")
    assert started.status()["jobs"][0]["tasks"]["cancelled"] == 3


def test_stop_drains(started):
    started.submit("--array", "1-200", "true")
    started("stop", "--drain")
    assert started.status()["jobs"][0]["tasks"]["succeeded"] == 200


def test_kept_tasks_run_after_the_next_start(started):
    job = started.submit_sh(f"{gate()}; echo $PILOT_TASK", "--array", "1-5")
    started.running(2)
    started("stop", "--keep")
    assert {row["state"] for row in started.rows("tasks", job)} == {"waiting"}
    assert "has been stopped" in started.refusal("wait", job)
    assert "has been stopped" in started.refusal("submit", "true")
    (started.home / "go").touch()
    started("start")
    assert started("output", job, "--follow").stdout == "1\n2\n3\n4\n5\n"
    assert started.submit("true") == job + 1


def test_reading_a_stopped_pilot_changes_nothing(started):
    started("run", "echo", "hi")
    started("stop")

    def snapshot():
        return {path: path.read_bytes() for path in started.dir.rglob("*") if path.is_file()}

    before = snapshot()
    assert started.status()["coordinator"] is None
    assert started("output", "last").stdout == "hi\n"
    started("wait", "all")
    assert snapshot() == before


def test_a_second_start_adds_a_block_to_the_same_queue(started):
    started.submit_sh(gate(), "--array", "1-3")
    started.running(2)
    started("start", "--per-node", 1)
    started.running(3)
    assert [row["block"] for row in started.rows("workers")] == [1, 1, 2]


def test_simultaneous_starts_share_one_coordinator(pilot):
    starts = [pilot.background("start", "--per-node", 1) for _ in range(5)]
    assert [start.communicate(timeout=PATIENCE)[1].count("has 1 worker") for start in starts] == [
        1
    ] * 5
    assert [block["id"] for block in pilot.status()["blocks"]] == [1, 2, 3, 4, 5]


def test_the_coordinator_outlives_its_terminal(pilot):
    shell = pilot.spawn("sh", "-c", "pilot start; echo up; sleep 600", start_new_session=True)
    assert shell.stdout.readline() == "up\n"
    os.killpg(shell.pid, signal.SIGHUP)
    shell.wait(PATIENCE)
    pilot("run", "true")
    assert [block["state"] for block in pilot.status()["blocks"]] == ["running"]
    assert len(pilot.status()["jobs"]) == 1


@pytest.mark.parametrize("how", ["stop", "signal"])
def test_a_coordinator_in_the_foreground(pilot, how):
    start = pilot.background("start", "--foreground")
    assert "block 1" in start.stderr.readline()
    assert pilot.status()["coordinator"]["pid"] == start.pid
    assert f"pid {start.pid}" in pilot.refusal("start", "--foreground")
    if how == "stop":
        pilot("stop")
    else:
        start.send_signal(signal.SIGTERM)
    assert start.wait(PATIENCE) == 0
    assert pilot.status()["blocks"][0]["state"] == "ended"


def test_wait_gives_up_when_the_last_block_has_ended(pilot):
    pilot("start", "--walltime", "4s")
    job = pilot.submit("sleep", 600)
    assert "walltime" in pilot.refusal("wait", job)
    assert pilot.task(job)["state"] == "waiting"


def test_wait_times_out(started):
    job = started.submit_sh(gate())
    started("wait", job, "--timeout", "1s", status=124)


def test_a_failing_setup_line_is_reported_in_the_jobs_own_words(pilot):
    setup = ["--setup", "true", "--setup", "echo no such module >&2; false"]
    message = pilot("start", "--wait", *setup, status=REFUSED).stderr
    assert "no such module\n" in message
    assert "failed with status 1" in message
    [block] = pilot.status()["blocks"]
    assert block["state"] == "failed"
    assert "no such module" in block["reason"]
    job = pilot.submit("true")
    assert "no such module" in pilot.refusal("wait", job)
    assert pilot.task(job)["state"] == "waiting"


def test_stop_ends_a_setup_that_hangs(pilot):
    pilot("start", "--setup", "sleep 600 & echo $! >pid; wait")
    [pid] = until(lambda: lines_of(pilot.home / "pid"))
    pilot("stop")
    until(lambda: not is_alive(pid))


def test_run_alone_makes_a_private_pilot_and_leaves_nothing(pilot):
    result = pilot("run", "--array", "1-3", "echo", "x")
    assert result.stdout == "x\nx\nx\n"
    assert "on this machine" in result.stderr
    assert (pilot.processes(), private_directories(pilot)) == ([], [])


def test_pilot_options_make_a_private_pilot(started):
    started("run", "--per-node", 1, "true")
    assert started.status()["jobs"] == []


def test_a_private_pilot_with_failures_says_how_to_go_on(pilot):
    code = "[ -e fixed ] || [ $PILOT_TASK != 2 ] && echo $PILOT_TASK >>ledger"
    advice = pilot("run", "--array", "1-3", "sh", "-c", code, status=1).stderr
    (pilot.home / "fixed").touch()
    pilot.execute("sh", "-ec", advice.partition("To go on:\n")[2])
    assert sorted(lines_of(pilot.home / "ledger")) == ["1", "2", "3"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_cancels_a_run(started, number):
    run = started.background("run", "--array", "1-9", "sleep", 600)
    rows = started.running(2)
    run.send_signal(number)
    assert run.wait(PATIENCE) == 128 + number
    assert started.status()["jobs"][0]["tasks"]["cancelled"] == 9
    assert not any(is_alive(row["pid"]) for row in rows)


def test_a_private_pilot_ends_when_its_run_is_killed(pilot):
    run = pilot.background("run", "sh", "-c", "echo up; exec sleep 600")
    assert run.stdout.readline() == "up\n"
    run.kill()
    until(lambda: not pilot.processes())


def test_a_local_pilot_listens_on_loopback_only(started):
    need("ss")
    pid = started.status()["coordinator"]["pid"]
    sockets = [
        line
        for line in started.execute("ss", "-Hltnp").stdout.splitlines()
        if f"pid={pid}," in line
    ]
    assert [re.sub(r":\d+$", "", line.split()[3]) for line in sockets] == ["127.0.0.1"]


def test_state_and_keys_are_private(pilot):
    need("ps")
    pilot("start", umask=0)
    pilot("run", "seq", 100000)
    paths = [pilot.dir, *(path for path in pilot.dir.rglob("*") if not path.is_symlink())]
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    keys = [
        json.loads(path.read_text())["secret_key"] for path in pilot.dir.rglob("connection.json")
    ]
    assert len(set(keys)) == 2
    exposed = pilot("run", "env").stdout + pilot.execute("ps", "-eww", "-o", "args").stdout
    exposed += "".join(path.read_text() for path in paths if path.suffix in (".log", ".sh"))
    assert not any(key in exposed for key in keys)


def test_a_client_can_use_a_connection_file(started):
    elsewhere = {"HOME": "/nonexistent"}
    assert (
        started(
            "run", "--connect", started.dir / "connection.json", "echo", "hi", env=elsewhere
        ).stdout
        == "hi\n"
    )


def test_the_directory_follows_option_then_variable_then_xdg(pilot):
    def script_of(*options, **env):
        return json.loads(pilot("start", "--dry-run", "--json", *options, env=env).stdout)["script"]

    assert "/xdg/pilot/default/blocks/1" in script_of(XDG_STATE_HOME="/xdg")
    assert "/variable/blocks/1" in script_of(XDG_STATE_HOME="/xdg", PILOT_DIR="/variable")
    assert f"{pilot.home}/option/blocks/1" in script_of("--dir", "option", PILOT_DIR="/variable")
    assert list(pilot.home.iterdir()) == []


def test_a_drain_that_no_block_can_finish_does_not_advise_the_same_block(started):
    started.submit("-n", 64, "true")
    refusal = started.refusal("stop", "--drain")
    assert "a block that can hold it" in refusal
    assert "adds a block" not in refusal


def test_a_parent_that_ignores_sigchld_loses_no_status(started):
    ignoring = ["env", "--ignore-signal=CHLD", started.binary]
    started.execute(*ignoring, "slurm", "--", "sh", "-c", "exit 3", status=3)
