import json

import pytest

from harness import PATIENCE, gate, lines_of, script, until


def states(pilot):
    return [job["state"] for job in pilot.status()["jobs"]]


def events(pilot, *options):
    return [json.loads(line) for line in pilot("events", *options).stdout.splitlines()]


def test_a_job_starts_when_those_before_it_have_succeeded(started):
    first = started.submit_sh(f"[ {{}} = 1 ] || {gate()}; echo a{{}} >>ledger", "--array", "1-2")
    whole = started.submit_sh("echo b >>ledger", "--after", first)
    started("run", "--after", f"{first}.1", "sh", "-c", "echo c >>ledger")
    assert "comes after job 1" in started("why", whole).stdout
    started.kill_coordinator()
    started("resume")
    (started.home / "go").touch()
    started("wait", "all")
    assert lines_of(started.home / "ledger") == ["a1", "c", "a2", "b"]


def test_a_failure_cancels_what_depends_on_it_and_a_retry_brings_that_back(started):
    started.submit_sh(f"{gate()}; test -e mended")
    for option in ("--after", "--after", "--after-any"):
        started.submit(option, "last", "true")
    (started.home / "go").touch()
    started("wait", "all", status=1)
    started.submit("--after", "1-2", "true")
    until(lambda: states(started) == ["failed", "cancelled", "cancelled", "succeeded", "cancelled"])
    assert "job 2 did not succeed" in started.task("3")["reason"]

    assert "nothing is queued" in started.refusal("retry", 2, "--state", "cancelled", "--json")
    (started.home / "mended").touch()
    assert started.rows("retry", 1) == [{"queued": 4}]
    started("wait", "all")


@pytest.mark.parametrize("selector", ["1", "1.1", "1-2"])
def test_a_failure_that_is_forgotten_does_not_become_a_success(started, selector):
    started.submit("false")
    started.submit("test", "-e", "mended")
    started.submit("--after", selector, "--after", 2, "true")
    started("wait", "all", status=1)
    started("forget", 1)
    (started.home / "mended").touch()
    assert started.rows("retry", 2) == [{"queued": 1}]
    assert "needs the forgotten job 1" in started.refusal("retry", 3, "--state", "cancelled")
    started("forget", 3)
    started("run", "--after", "1-3", "true")  # those were gone before it


def test_a_success_that_is_forgotten_holds_no_retry_back(started):
    started.submit("--array", "1-2", "test", "{}", "=", "1")
    started.submit("--after", "1.1", "test", "-e", "mended")
    started("wait", "all", status=1)
    started("forget", 1)
    (started.home / "mended").touch()
    started("retry", 2)
    started("wait", 2)


@pytest.mark.parametrize("has_ended_before", [True, False])
@pytest.mark.parametrize("second_run", ["exit 1", "sleep 600"])
def test_a_restart_does_not_bind_a_job_again_that_was_free(started, has_ended_before, second_run):
    started.submit_sh(f"if [ -e again ]; then {second_run}; fi; {gate('first')}")
    if has_ended_before:
        (started.home / "first").touch()
        started("wait", 1)
    started.submit_sh(f"touch again; {gate()}", "--after", 1, "--array", "1-2", "-n", 2)
    (started.home / "first").touch()
    until((started.home / "again").exists)
    started("start", "--per-node", 1)
    started("retry", 1, "--state", "succeeded")
    until(lambda: started.task("1")["attempts"] == 2)
    started.kill_coordinator()
    started("resume")
    (started.home / "go").touch()
    started("wait", 2)
    assert [row["attempts"] for row in started.rows("tasks", 2)] == [1, 1]


@pytest.mark.parametrize("restarts", [True, False])
def test_a_job_that_still_waits_also_waits_for_what_is_retried(started, restarts):
    started("run", "sh", "-c", f"test -e again && {{ {gate()}; echo a >>ledger; }}", status=1)
    started.submit_sh(gate("other"))
    started.submit_sh("echo c >>ledger", "--after-any", 1, "--after", 2)
    (started.home / "again").touch()
    started("retry", 1)
    if restarts:
        started.kill_coordinator()
        started("resume")
    (started.home / "other").touch()
    started("run", "--after", 2, "true")
    (started.home / "go").touch()
    started("wait", "all")
    assert lines_of(started.home / "ledger") == ["a", "c"]


def test_a_script_that_is_staged_in_keeps_its_place_and_overwrites_nothing(started):
    script(started.home / "bin/run.sh", '#PILOT --stage-in bin/lib\n. "${0%/*}/lib"')
    (started.home / "bin/lib").write_text("echo found\n")
    (started.home / "case").mkdir()
    for precious in ("run.sh", "case/run.sh"):
        (started.home / precious).write_text("precious")
    assert started("run", "--stage-out", ".", "bin/run.sh").stdout == "found\n"
    assert (started.home / "run.sh").read_text() == "precious"
    assert "rename" in started.refusal("run", "--cwd", "case", "--stage-out", ".", "bin/run.sh")


@pytest.mark.parametrize("options", ["--cwd real/sub", "--cwd real --stage-in sub"])
def test_a_scripts_path_may_lead_through_a_link(started, options):
    script(started.home / "real/job.sh", "#PILOT --name x\necho right")
    script(started.home / "job.sh", "echo wrong")
    (started.home / "real/sub").mkdir()
    (started.home / "link").symlink_to("real/sub")
    assert started("run", *options.split(), "link/../job.sh").stdout == "right\n"


def test_events_tell_every_change_and_resume_anywhere(started):
    job = started.submit_sh(gate(), "--array", "1-4")
    started.running(2)
    started("cancel", f"{job}.3", f"{job}.4")
    (started.home / "go").touch()
    started("wait", job, status=1)
    started("stop")
    log = events(started)
    assert [event["seq"] for event in log] == list(range(1, len(log) + 1))

    def story(kind, task=None):
        return [
            event["state"] for event in log if (event["type"], event.get("task")) == (kind, task)
        ]

    assert story("job") == ["waiting", "cancelled"]
    assert (story("task", 1), story("task", 4)) == (["running", "succeeded"], ["cancelled"])
    assert (story("block")[0], story("block")[-1]) == ("submitting", "ended")
    assert all(events(started, "--since", count) == log[count:] for count in range(len(log) + 1))
    assert "no event 999" in started.refusal("events", "--since", 999)


def test_following_events_misses_none_and_numbers_are_never_used_again(started):
    follower = started.background("events", "--follow")
    follower.stdout.readline()
    started("run", "--array", "1-5000", "true")
    lines = iter(follower.stdout.readline, "")
    seen = [json.loads(next(lines))]
    while (seen[-1]["type"], seen[-1]["state"]) != ("job", "succeeded"):
        seen.append(json.loads(next(lines)))
    assert {event["task"] for event in seen if event["type"] == "task"} == set(range(1, 5001))
    started("forget", "all")
    started.kill_coordinator()
    started("resume")
    started("run", "true")
    assert json.loads(next(lines))["seq"] == seen[-1]["seq"] + 1
    started("stop")
    assert follower.wait(PATIENCE) == 0


def test_a_script_carries_its_options_and_the_command_line_wins(started):
    (started.home / "job.sh").write_text(
        "#!/bin/sh\n#PILOT --name 'my job' --array 1-3  # three\n\n"
        '#PILOT\t--env A="x y" --env B=1\necho $A $B $1\n'
    )
    job = started.submit("--array", "1-2", "--env", "B=2", "job.sh", "{}")
    assert started("output", job, "--follow").stdout == "x y 2 1\nx y 2 2\n"
    assert started.status()["jobs"][0]["name"] == "my job"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--nmae x", "job.sh: pilot submit has no option --nmae"),
        ("--name 'x", "line 2: a quote"),
        ("name", "'name' is not an option"),
        ("--name x\r", "Windows"),
    ],
)
def test_a_bad_directive_is_refused(started, line, cause):
    assert cause in started.refusal(
        "submit", script(started.home / "job.sh", f"#PILOT {line}\ntrue")
    )


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("--name x", "--cwd sub"),
        ("--stage-in sub", ""),
        ("--stage-in bin", ""),
        ("--stage-in .", ""),
        ("--stage-in bin/job.sh", ""),
        ("--cwd sub --stage-in ../bin/job.sh", ""),
    ],
)
def test_a_script_with_options_runs_wherever_they_put_it(started, line, options):
    (started.home / "work/sub").mkdir(parents=True)
    script(started.home / "work/bin/job.sh", f"#PILOT {line}\necho found")
    result = started.execute("sh", "-c", f"cd work; pilot run {options} bin/job.sh")
    assert result.stdout == "found\n"


def test_a_script_may_name_another_directory_and_quotes_as_a_shell_does(started):
    (started.home / "sub").mkdir()
    (started.home / "job.sh").write_text(
        '#!/bin/sh\n#PILOT --cwd sub --env "R=a\\d\\"+"\nprintf "%s %s" "$R" "${PWD##*/}"\n'
    )
    assert started("run", "job.sh").stdout == 'a\\d"+ sub'
