"""The real Slurm, behind commands that hang, lie and forget on cue."""

import signal

import pytest

from harness import PATIENCE, gate, lines_of, script, until

TIMEOUT = "echo 'error: Socket timed out on send/recv operation' >&2"


def fake(user, name, body):
    script(
        user.home / "bin" / name,
        f'echo "$*" >>{user.home}/calls.{name}\n{body}\nexec /usr/bin/{name} "$@"',
    )


def calls(user, name):
    return lines_of(user.home / f"calls.{name}")


def test_a_submission_whose_answer_was_lost_is_found(user):
    fake(user, "sbatch", f'/usr/bin/sbatch "$@" >/dev/null; {TIMEOUT}; exit 1')
    user("start", "--site", "slurm", "--wait")
    until(lambda: [user.status()["blocks"][0]["scheduler_id"]] == user.queue())
    assert len(calls(user, "sbatch")) == 1


def test_a_job_whose_nodes_have_joined_was_not_refused(user):
    fake(user, "sbatch", f'/usr/bin/sbatch "$@" >/dev/null; {gate()}; echo hook failed >&2; exit 1')
    user("start", "--site", "slurm", "--wait")
    (user.home / "go").touch()
    until(lambda: [user.status()["blocks"][0]["scheduler_id"]] == user.queue())


def test_a_job_is_adopted_when_the_coordinator_died_before_it_knew_the_id(user):
    fake(user, "sbatch", '/usr/bin/sbatch "$@" >/dev/null; kill -9 $PPID; exit')
    user("start", "--site", "slurm", "--scheduler-arg=--hold")
    assert [block["scheduler_id"] for block in user.status()["blocks"]] == user.queue()
    assert len(calls(user, "sbatch")) == 1


@pytest.mark.parametrize(
    "illness",
    [f"{TIMEOUT}; exit 1", f"{TIMEOUT}; echo 'CLUSTER: beta'; exit 0", "exit 0", gate("well")],
    ids=["fails", "fails with status 0", "lists nothing", "hangs"],
)
def test_a_bad_listing_ends_no_block_and_holds_up_no_task(user, illness):
    fake(user, "squeue", f"case $* in *--me*) [ -e well ] || {{ echo >>bad; {illness}; }} ;; esac")
    user("start", "--site", "slurm", "--wait")
    user("start", "--site", "slurm", "--scheduler-arg=--hold")
    until(lambda: len(lines_of(user.home / "bad")) >= (1 if "until" in illness else 5))
    user("run", "--array", "1-500", "true")
    blocks = user.status()["blocks"]
    assert [block["state"] for block in blocks] == ["running", "queued"]
    if "timed out" in illness:
        assert "no news from the scheduler for" in blocks[0]["reason"]
        assert (user.dir / "coordinator.log").read_text().count("block 1: no news") == 1
    (user.home / "well").touch()
    until(lambda: user.status()["blocks"][1]["reason"] == "JobHeldUser")


def test_complaints_about_the_configuration_do_not_void_a_listing(user):
    conf = user.home / "slurm.conf"
    odd_node = "NodeName=odd Sockets=3 CPUs=7\n"
    conf.write_text(user.execute("cat", "/etc/slurm/slurm.conf").stdout + odd_node)
    user.env["SLURM_CONF"] = conf
    assert "error" in user.execute("squeue").stderr
    user("start", "--site", "slurm", "--scheduler-arg=--hold")
    until(lambda: user.status()["blocks"][0]["reason"] == "JobHeldUser")
    user.execute("scancel", *user.queue())
    until(lambda: user.status()["blocks"][0]["state"] == "failed")


def test_a_job_that_the_scheduler_has_forgotten_is_closed_alone(user):
    fake(
        user,
        "squeue",
        'case $* in *--me*) /usr/bin/squeue "$@" | grep -v CANCELLED; exit 0 ;; esac',
    )
    for _ in range(2):
        user("start", "--site", "slurm", "--scheduler-arg=--hold")
    user.execute("scancel", user.status()["blocks"][0]["scheduler_id"])
    until(lambda: [block["state"] for block in user.status()["blocks"]] == ["failed", "queued"])


def test_many_blocks_are_cancelled_together_and_again_if_that_fails(user):
    fake(user, "scancel", f"if mkdir failed-once; then {TIMEOUT}; exit 1; fi")
    start = user.background("start", "--site", "slurm", "--wait", "--foreground")
    until(lambda: "has" in start.stderr.readline())
    for _ in range(200):
        user("start", "--site", "slurm", "--scheduler-arg=--hold")
    start.send_signal(signal.SIGINT)
    assert start.wait(PATIENCE) == 0
    assert user.queue() == []
    assert max(len(call.split()) for call in calls(user, "scancel")) > 100


def test_a_block_that_starts_after_the_coordinator_is_gone_ends_by_itself(user):
    user("start", "--site", "slurm", "--lease", "5s", "--scheduler-arg=--hold")
    user.kill_coordinator()
    user.execute("scontrol", "release", *user.queue())
    until(lambda: not user.queue())
