"""One node fails whatever it is given."""

import os
import signal

import pytest

from harness import gate, script, until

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


def test_many_jobs_that_fail_everywhere_do_not_wait_for_an_unrelated_task(pilot):
    for _ in range(2):
        pilot("start", "--per-node", 1)
    pilot.submit_sh(gate())
    pilot.running()
    for _ in range(4):
        for command in (["false"], ["ls", "/absent"], ["cat", "/absent"]):
            pilot.submit(*command)
    pilot("wait", "2-13", status=1)
    assert failed(pilot) == 12


@pytest.mark.parametrize("retries", [0, 1])
def test_it_is_set_aside_for_the_one_program_that_it_fails(pair, retries):
    program = script(pair.home / "on-gpu", '[ -z "$BROKEN" ] && sleep 0.2')
    for _ in range(25):
        for command in (program, program, "true"):
            pair.submit("--retries", retries, command)
    pair("wait", "all", status=None)
    assert failed(pair) <= (0 if retries else 25)


def test_it_is_set_aside_when_tasks_hang_on_it(pair):
    pair.submit_sh('[ -z "$BROKEN" ] || sleep 99; sleep 0.2', "--array", "1-200", "--time", "2s")
    until(lambda: set_aside(pair) == [0, 1])
