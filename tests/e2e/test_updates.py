"""`update`, and `retry` with new options."""

import re

import pytest

from harness import gate, lines_of, script, until

GIB = 1 << 30
NOTE_GPUS = "echo $PILOT_TASK:$CUDA_VISIBLE_DEVICES >>ledger"


@pytest.fixture
def equipped(pilot):
    pilot("start", "--per-node", 4, "--wait", env={"CUDA_VISIBLE_DEVICES": "0,1"})
    return pilot


def restart(pilot):
    pilot.kill_coordinator()
    pilot("resume")


def test_a_retry_with_more_time_keeps_the_id_and_revives_what_waited(started):
    job = started.submit_sh(f"[ $PILOT_ATTEMPT = 2 ] || {gate()}; sleep 1.2", "--time", "1s")
    after = started.submit("--after", job, "true")
    started("wait", after, status=1)
    assert started.rows("retry", job, "--time", "1m") == [{"queued": 2}]
    started("wait", job, after)
    assert [row["asked"]["seconds"] for row in started.rows("report")[0]["jobs"]] == [60, None]


def test_an_update_lets_a_job_start_that_no_block_could_hold(started):
    job = started.submit("--memory", "900T", "true")
    after = started.submit("--after", job, "true")
    said = started("update", job, "--memory", "800T").stderr
    assert f"job {job} cannot start as the pilot is now" in said
    assert started.rows("update", job, "--memory", "100M") == [{"jobs": [job], "updated": 1}]
    started("wait", after)


@pytest.mark.parametrize("ranks", [[], ["-n", 1]], ids=["task", "subjob"])
def test_a_running_attempt_keeps_what_it_has_also_across_a_restart(equipped, ranks):
    options = ["--array", "1-2", "--gpus", 2, "--memory", "1G", *ranks]
    job = equipped.submit_sh(f"{NOTE_GPUS}; {gate()}", *options)
    equipped.running()
    assert equipped.rows("update", job, "--gpus", 1, "--memory", "200M")[0]["updated"] == 1
    restart(equipped)
    used = until(lambda: equipped.status()["blocks"][0]["used"])
    assert (used["gpus"], used["memory_bytes"]) == (2, GIB)
    [held] = [task for worker in equipped.rows("workers") for task in worker["tasks"]]
    assert (held["task"], held["gpus"], held["memory_bytes"]) == (1, 2, GIB)

    (equipped.home / "go").touch()
    equipped("wait", job)
    assert lines_of(equipped.home / "ledger") == ["1:0,1", "2:0"]
    first, second = (task["ended"] - task["started"] for task in equipped.rows("tasks", job))
    [use] = equipped.rows("report")[0]["jobs"]
    assert use["gpu_hours"] * 3600 == pytest.approx(2 * first + second)


def test_a_running_attempt_keeps_its_time_limit(started):
    code = f"[ {{}} = 2 ] && exec sleep 100; {gate()}; srun true"
    job = started.submit_sh(code, "--array", "1-2", "--time", "1h", "--max-running", 1)
    started.running()
    started("update", job, "--time", "1s", "--max-running", 2)
    started("wait", f"{job}.2", status=1)
    assert started.task(f"{job}.2")["reason_code"] == "time_limit"
    (started.home / "go").touch()
    started("wait", f"{job}.1")


def test_zero_lifts_the_time_limit_and_the_request_for_memory(started):
    job = started.submit_sh("true", "--hold", "--time", "1h", "--memory", "900T")
    started("update", job, "--time", 0, "--memory", 0)
    assert started.rows("show", job)[0]["options"].keys().isdisjoint({"time", "memory"})
    started("release", job)
    started("wait", job)


def test_an_update_reaches_tasks_that_a_node_has_in_advance(pilot):
    pilot("start", "--per-node", 1, "--wait", env={"CUDA_VISIBLE_DEVICES": "0"})
    code = f"[ {{}} != 200 ] || {{ touch blocked; {gate()}; }}; {NOTE_GPUS}"
    job = pilot.submit_sh(code, "--array", "1-400")
    until((pilot.home / "blocked").exists)
    pilot.running()
    pilot("update", job, "--gpus", 1)
    (pilot.home / "go").touch()
    pilot("wait", job)
    ledger = lines_of(pilot.home / "ledger")
    assert len(set(ledger)) == 400
    later = ledger[ledger.index("200:") + 1 :]
    assert later
    assert all(line.endswith(":0") for line in later)


def test_priority_and_retries_change_and_survive_a_restart(pilot):
    pilot("start", "--per-node", 1, "--wait")
    pilot.submit_sh(gate())
    pilot.running()
    pilot.submit_sh("echo older >>ledger")
    job = pilot.submit_sh("echo newer >>ledger; [ $PILOT_ATTEMPT = 2 ]")
    pilot("update", job, "--priority", 1, "--retries", 1)
    restart(pilot)
    (pilot.home / "go").touch()
    pilot("wait", "all")
    assert lines_of(pilot.home / "ledger")[0] == "newer"


def test_max_running_counts_what_runs_already(equipped):
    job = equipped.submit_sh(gate("go{}"), "--array", "1-6")
    equipped.running(4)
    equipped("update", job, "--max-running", 3)
    (equipped.home / "go1").touch()
    equipped("wait", f"{job}.1")
    equipped("run", "true")  # it comes later, so the job has been passed over
    assert equipped.task(f"{job}.5")["state"] == "waiting"
    equipped("update", job, "--max-running", 0)
    equipped.running(4)


def test_some_tasks_may_be_named_only_if_no_others_wait(started):
    job = started.submit("--array", "1-3", "--hold", "false")
    assert "2 other waiting tasks" in started.refusal("update", f"{job}.1", "--time", "1m")
    started("release", f"{job}.1")
    started("wait", f"{job}.1", status=1)
    assert "2 other waiting tasks" in started.refusal("retry", f"{job}.1", "--time", "1m")
    assert started.task(f"{job}.1")["state"] == "failed"
    started("update", f"{job}.2", f"{job}.3", "--time", "1m")
    started("release", job)
    started("wait", job, status=1)
    assert started.rows("retry", f"{job}.1", "--time", "2m") == [{"queued": 1}]


def test_a_bad_update_is_refused_whole(started):
    started("run", "true")
    first = started.submit("--hold", "--time", "1h", "--key", "k", "true")
    second = started.submit("--hold", "--time", "1h", "--signal", "USR1@5m", "true")
    for arguments, cause in [
        ([first], "nothing to change"),
        ([1, "--time", "1m"], "`pilot retry` takes the same options"),
        ([99, "--time", "1m"], "no job 99"),
        ([first, "--gpus", "1.5"], "a share never spans two cards"),
        (["all", "--time", "1m"], f"job {second}: --signal would come before"),
    ]:
        assert cause in started.refusal("update", *arguments)
    assert "3600 instead of 60" in started.refusal("submit", "--time", "1m", "--key", "k", "true")
    assert "no option has changed" in started("retry", first, "--time", "1m").stderr


def test_a_key_finds_the_job_with_any_options_that_it_has_had(started):
    script(started.home / "job.sh", "true")
    same = ["--hold", "--key", "k"]
    job = started.submit(*same, "--memory", "1G", "job.sh")
    started("update", job, "--memory", "2G")
    started("update", job, "--memory", "3G")
    for memory in ("1G", "2G", "3G"):
        assert started.submit(*same, "--memory", memory, "job.sh") == job
    assert "another --memory" in started.refusal("submit", *same, "--memory", "4G", "job.sh")


def test_a_batch_job_is_told_of_its_new_memory(started):
    script(started.home / "job.sh", "#SBATCH --mem=100M -o out\necho $SLURM_MEM_PER_NODE")
    job = started.submit("--hold", "job.sh")
    assert re.search("batch job.*submit it again", started.refusal("update", job, "--cores", 2))
    started("update", job, "--memory", "300M")
    started("release", job)
    started("wait", job)
    assert lines_of(started.home / "out") == ["300"]


def test_old_attempts_keep_their_options_in_the_record_and_the_advice(started):
    code = "[ {} = 1 ] || [ -e again ] || exec sleep 600"
    started("wait", started.submit_sh(code, "--array", "1-2", "--time", "2s"), status=1)
    (started.home / "again").touch()
    started("retry", 1, "--time", "1h", "--retries", 1)
    started("wait", 1)
    first, second = started.rows("show", "1.1-2")
    assert first["options"] == {"array": "1-2", "time": "2s"}
    assert second["options"] == started.rows("show", 1)[0]["options"]
    assert [attempt["options"]["time"] for attempt in second["attempts"]] == ["2s", "1h"]
    assert "Job now    --time 1h, --retries 1\n" in started("show", "1.1").stdout
    assert "Attempt 1 had --time 2s, no --retries.\n" in started("show", "1.2").stdout
    [job] = started.rows("report")[0]["jobs"]
    assert "the longest attempt took" in job["advice"]["reason"]
