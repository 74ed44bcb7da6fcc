"""Plain successes share rows of the journal. No command may show that."""

import json

import pytest

TASKS = 300
FAILING = {7, 64, 65, 200}


@pytest.fixture
def finished(started):
    """Job 1 has ended. Its failures lie among its successes, and on the edge of a bucket."""
    code = f"echo {{}}; case {{}} in {'|'.join(map(str, FAILING))}) exit 3;; esac"
    started("wait", started.submit_sh(code, "--array", f"1-{TASKS}"), status=1)
    return started


def endings_in(events):
    return [event for event in events if event.get("task") and event["state"] != "running"]


def test_each_task_has_one_ending_whichever_event_a_reader_starts_from(finished):
    events = finished.rows("events")
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    endings = {event["task"]: event["state"] for event in endings_in(events)}
    assert len(endings_in(events)) == TASKS
    assert endings == {n: "failed" if n in FAILING else "succeeded" for n in range(1, TASKS + 1)}
    for since in range(1, len(events), 37):
        assert finished.rows("events", "--since", since) == events[since:]


def test_a_task_is_the_same_in_a_list_and_by_itself(finished):
    rows = finished.rows("tasks", 1)
    assert len({row["started"] for row in rows}) > TASKS / 2
    for number in (1, 63, 64, 66, 129, TASKS):
        assert finished.task(f"1.{number}") == rows[number - 1]
        [attempt] = finished.rows("show", f"1.{number}")[0]["attempts"]
        assert attempt["ended"] == rows[number - 1]["ended"]


def test_a_range_of_tasks_is_counted(finished):
    counts = json.loads(finished("wait", "1.60-130", "--json", status=1).stdout)
    assert (counts["succeeded"], counts["failed"]) == (69, 2)


def test_a_retry_of_a_success_keeps_the_history_and_leaves_its_neighbours(finished):
    events, rows = finished.rows("events"), finished.rows("tasks", 1)
    finished("retry", "1.100", "--state", "succeeded")
    finished("wait", "1.100")
    assert finished.rows("events")[: len(events)] == events
    now = finished.rows("tasks", 1)
    assert now.pop(99)["attempts"] == 2
    assert now == rows[:99] + rows[100:]
    assert [each["state"] for each in finished.rows("show", "1.100")[0]["attempts"]] == [
        "succeeded"
    ] * 2


def test_the_report_counts_every_attempt_and_forget_removes_them(finished):
    assert finished.rows("report")[0]["durations"]["attempts"] == TASKS
    finished("forget", 1)
    assert endings_in(finished.rows("events")) == []
