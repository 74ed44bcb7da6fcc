"""One node fails whatever it is given."""

import os
import signal

import pytest

from harness import gate, until

TASK = '[ -z "$BROKEN" ] && ' + gate()


@pytest.fixture
def pair(pilot):
    """A sound node, and a broken one."""
    pilot("start", "--per-node", 2)
    pilot("start", "--per-node", 2, "--wait", "--dir", pilot.dir, "--setup", "export BROKEN=1")
    return pilot


def set_aside(pilot):
    return [len(block["set_aside"]) for block in pilot.status()["blocks"]]


def failed(pilot):
    return len(pilot.rows("tasks", "all", "--state", "failed"))


def finish(pilot):
    """Once the broken node has been set aside, and has failed a trial."""
    until(lambda: set_aside(pilot) == [0, 1])
    until(lambda: any(row["attempts"] for row in pilot.rows("tasks", "all", "--state", "waiting")))
    (pilot.home / "go").touch()
    pilot("wait", "all", status=None)


@pytest.mark.parametrize("shape", [[], ["-n", 2], ["--memory", "1M"]])
def test_it_costs_only_a_few_jobs_of_one_task(pair, shape):
    for _ in range(40):
        pair.submit_sh(TASK, *shape)
    finish(pair)
    assert 0 < failed(pair) <= 6


def test_with_a_retry_it_costs_none(pair):
    for _ in range(40):
        pair.submit_sh(TASK, "--retries", 1)
    finish(pair)
    assert failed(pair) == 0


def test_once_it_is_set_aside_it_costs_no_other_job_anything_even_after_a_restart(pair):
    pair.submit_sh(TASK, "--array", "1-10", "--retries", 1)
    until(lambda: set_aside(pair) == [0, 1])
    os.kill(pair.status()["coordinator"]["pid"], signal.SIGKILL)
    job = pair.submit_sh('test -z "$BROKEN"', "--array", "1-200", "--priority", 1)
    until(lambda: any(row["attempts"] for row in pair.rows("tasks", job)))
    finish(pair)
    assert failed(pair) == 0


def test_it_is_set_aside_when_it_cannot_stage_files(pilot):
    (pilot.home / "input").touch()
    pilot("start", "--per-node", 2)
    pilot(
        "start", "--per-node", 2, "--wait", "--dir", pilot.dir, "--setup", "export TMPDIR=/dev/null"
    )
    pilot.submit_sh(
        gate(pilot.home / "go"), "--array", "1-50", "--retries", 1, "--stage-in", "input"
    )
    finish(pilot)
    assert failed(pilot) == 0


def test_a_job_that_needs_it_is_not_kept_from_it(pilot):
    pilot("start", "--per-node", 2)
    pilot("start", "--per-node", 3, "--wait", "--dir", pilot.dir, "--setup", "export BROKEN=1")
    pilot.submit_sh(TASK, "--array", "1-10", "--retries", 1)
    until(lambda: set_aside(pilot) == [0, 1])
    pilot("run", "-n", 3, "false", status=1)


def test_what_fails_everywhere_does_not_wait_for_a_busy_node(pair):
    pair.submit("--array", "1-2", "sleep", 600)
    pair.running(2)
    for _ in range(20):
        pair.submit("false")
    pair.submit("--array", "1-100", "false")
    pair("wait", "2-22", status=1)
    assert {row["attempts"] for row in pair.rows("tasks", "2-22")} == {1}
    assert set_aside(pair) == [0, 0]
