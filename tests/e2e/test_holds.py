"""Holding tasks, and dependencies from task to task."""

from harness import gate, lines_of, script, until


def states(pilot, job):
    return [task["state"] for task in pilot.rows("tasks", job)]


def test_a_held_job_starts_only_when_it_is_released_also_after_a_restart(started):
    job = started.submit_sh("echo {} >>ledger", "--hold", "--array", "1-3")
    started.kill_coordinator()
    started("resume")
    started("run", "true")
    assert states(started, job) == ["waiting"] * 3
    assert started.status()["jobs"][0]["reason_code"] == "held"
    assert started.task(f"{job}.2")["reason_code"] == "held"
    assert f"`pilot release {job}` lets it start" in started("why", job).stdout

    assert started.rows("release", f"{job}.2") == [{"released": 1}]
    started("wait", f"{job}.2")
    started.kill_coordinator()
    started("resume")
    started("run", "true")
    assert lines_of(started.home / "ledger") == ["2"]
    assert started.rows("release", "all") == [{"released": 2}]
    started("wait", job)


def test_a_hold_lets_a_running_task_go_on_and_holds_its_next_attempt(started):
    job = started.submit_sh(f"{gate()}; [ $PILOT_ATTEMPT = 2 ]", "--retries", 1)
    started.running()
    assert started.rows("hold", job) == [{"held": 0}]
    (started.home / "go").touch()
    until(lambda: started.task(job)["reason_code"] == "held")
    assert started.task(job)["attempts"] == 1
    started("release", job)
    started("wait", job)


def test_a_hold_stops_a_stream_of_short_tasks_that_nodes_have_in_advance(started):
    job = started.submit("--array", "1-1000000", "true")
    until(lambda: started.status()["jobs"][0]["tasks"]["succeeded"] > 100)
    started("hold", job)
    until(lambda: all(worker["state"] == "idle" for worker in started.rows("workers")))
    started("run", "true")  # it comes later, so it would wait for all million
    assert started.status()["jobs"][0]["reason_code"] == "held"
    started("cancel", job)


def test_a_wait_says_what_is_held_and_goes_on_until_its_release(started):
    held = started.submit("--hold", "true")
    waiter = started.background("wait", started.submit("--after", held, "true"))
    assert f"job {held} is held" in waiter.stderr.readline()
    assert f"while job {held} is held" in started("stop", "--drain", status=125).stderr
    started("release", held)
    assert waiter.wait() == 0


def test_held_work_and_what_waits_for_it_keep_no_block(pilot):
    pilot("start", "--max-blocks", 1, "--idle-timeout", "1s")
    held = pilot.submit("--hold", "--array", "1-100", "true")
    pilot.submit("--after-each", held, "--array", "1-100", "true")
    pilot("run", "true")
    until(lambda: [block["state"] for block in pilot.status()["blocks"]] == ["ended"])
    assert pilot.status()["sites"][0]["reason_code"] == "not_needed"
    pilot("release", held)
    pilot("wait", "all")


def test_a_private_pilot_takes_no_held_job(pilot):
    assert "no one could release" in pilot.refusal("run", "--hold", "true")


def test_a_job_that_a_retry_brings_back_is_still_held(started):
    first = started.submit("test", "-e", "mended")
    second = started.submit("--hold", "--after", first, "true")
    started("wait", second, status=1)
    (started.home / "mended").touch()
    started("retry", first)
    started("wait", first)
    assert started.task(second)["reason_code"] == "held"
    started("cancel", second)


def test_each_task_starts_when_the_one_with_its_number_has_succeeded(started):
    first = started.submit_sh("echo a{} >>ledger", "--array", "1-6", "--hold")
    script(
        started.home / "second.sh",
        f"#PILOT --array 2-6:2 --after-each {first}\necho b$PILOT_TASK >>ledger",
    )
    second = started.submit("second.sh")
    assert started.status()["jobs"][1]["reason"] == f"after task {first}.2"
    started("release", f"{first}.4")
    started("wait", f"{second}.4")
    assert f"comes after task {first}.6" in started("why", f"{second}.6").stdout

    started.kill_coordinator()
    started("resume")
    started("release", f"{first}.6")
    started("wait", f"{second}.6")
    assert lines_of(started.home / "ledger") == ["a4", "b4", "a6", "b6"]
    assert started.task(f"{second}.2")["reason"] == f"after task {first}.2"
    started("release", first)
    started("wait", "all")


def test_a_failure_cancels_only_the_tasks_with_its_number_until_it_is_retried(started):
    started.submit_sh(f"{gate()}; [ {{}} = 1 ] || [ -e mended{{}} ]", "--array", "1-3")
    started.submit("--after-each", 1, "--array", "1-3", "true")
    (started.home / "go").touch()
    started("wait", "all", status=1)
    started.submit("--after-each", "1,2", "--array", "1-3", "true")
    started("wait", 3, status=1)
    assert states(started, 2) == states(started, 3) == ["succeeded", "cancelled", "cancelled"]
    assert "number in job 1 did not succeed" in started.task("2.3")["reason"]
    assert "task 1.2 did not succeed" in started.refusal("retry", 2, "--state", "cancelled")

    (started.home / "mended3").touch()
    assert started.rows("retry", "1.3") == [{"queued": 3}]
    started("wait", "3.3")
    assert states(started, 3) == ["succeeded", "cancelled", "succeeded"]
    started("forget", 1)
    assert "the forgotten job 1" in started.refusal("retry", 2, "--state", "cancelled")


def test_a_task_that_would_wait_for_ever_is_refused(started):
    started.submit("--array", "1-9:2", "true")
    assert "task 1.2, and there is none" in started.refusal(
        "submit", "--after-each", 1, "--array", "1-3", "true"
    )
    assert "takes whole jobs" in started.refusal("submit", "--after-each", "1.1", "true")
