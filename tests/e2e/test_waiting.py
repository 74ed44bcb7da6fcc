"""What `wait` and `stop --drain` make of jobs that vanish, or can never start."""

import pytest

from harness import PATIENCE, gate, until


@pytest.mark.parametrize(
    ("first", "selectors", "status"),
    [
        ("false", ["1", "2"], 1),
        ("false", ["1-2"], 1),
        ("false", ["all"], 1),
        ("false", ["1.1", "2.1"], 125),
        ("true", ["1", "2"], 0),
        ("true", ["1.1", "2.1"], 0),
    ],
)
def test_forgetting_a_job_does_not_change_what_a_wait_says(pilot, first, selectors, status):
    pilot("start", "--per-node", 1)
    pilot("run", first, status=None)
    # A wait for this job says at once why it does not start, which shows that it has begun.
    pilot.submit_sh(gate(), "-n", 2)
    pilot("access", "nodes.json")  # nodes may yet come by hand, so the wait goes on
    before = pilot.status()["coordinator"]
    waiter = pilot.background("wait", *selectors)
    assert "cannot start" in waiter.stderr.readline()
    pilot("forget", 1)
    (pilot.home / "go").touch()
    pilot("start", "--per-node", 2)
    assert waiter.wait(PATIENCE) == status
    assert pilot.status()["coordinator"] == before


def test_wait_and_drain_give_up_on_what_no_block_can_hold(started):
    started.submit("--gpus", 64, "true")
    started.submit("--after", 1, "true")
    started.submit_sh(gate())
    assert "job 1 cannot start: it needs 64 GPUs" in started.refusal("wait", 2)
    assert "job 1 cannot start" in started("why", 2).stdout
    drain = started.background("stop", "--drain")
    until(lambda: started.rows("ps"))
    assert drain.poll() is None
    (started.home / "go").touch()
    assert drain.wait(PATIENCE) == 125
    assert [job["state"] for job in started.status()["jobs"]] == ["waiting", "waiting", "succeeded"]


def test_drain_does_not_succeed_over_the_tasks_of_a_stopped_pilot(started):
    started.submit_sh(gate())
    started("stop", "--keep")
    assert "has been stopped" in started.refusal("stop", "--drain")
