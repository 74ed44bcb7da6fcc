"""The disk of the state directory fills up, or stalls."""

import os
import signal
import subprocess

import pytest

from harness import PATIENCE, gate, lines_of, until


@pytest.fixture
def small_disk(pilot):
    if os.geteuid() != 0:
        pytest.skip("mounting a small file system needs root")
    disk = pilot.home / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m,mode=700", "tmpfs", disk], check=True)
    pilot.env["PILOT_DIR"] = disk / "state"
    yield disk
    pilot("stop", "--cancel", status=None)
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    subprocess.run(
        ["dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k"], capture_output=True, check=False
    )


def is_full(pilot):
    return pilot("submit", "true", "x" * 50000, status=None).returncode == 125


def test_on_a_full_disk_nothing_is_acknowledged_and_nothing_is_lost(pilot, small_disk):
    pilot("start", "--per-node", 1, "--lease", "5s")
    run = pilot.background("run", "sh", "-c", f"{gate()}; seq 200000; sleep 7; touch done")
    pilot.running()
    fill(small_disk)
    (pilot.home / "go").touch()
    assert "No space left" in run.stderr.readline()
    assert "nothing can be stored" in pilot.refusal("submit", "touch", "refused")
    until((pilot.home / "done").exists)  # for longer than the lease
    (small_disk / "filler").unlink()
    assert len(run.communicate(timeout=PATIENCE)[0].split()) == 200000
    assert [(row["state"], row["attempts"]) for row in pilot.rows("tasks", "all")] == [
        ("succeeded", 1)
    ]


def test_forget_makes_room_on_a_full_disk(pilot, small_disk):
    pilot("start")
    pilot("run", "seq", 2000000)
    fill(small_disk)
    until(lambda: is_full(pilot))
    pilot("forget", 1)
    until(lambda: pilot("run", "true", status=None).returncode == 0)


def test_on_a_full_disk_the_coordinator_restarts_and_can_be_stopped(pilot, small_disk):
    pilot("start")
    pilot.submit_sh(f"{gate()}; yes")
    before = pilot.running()
    fill(small_disk)
    os.kill(pilot.status()["coordinator"]["pid"], signal.SIGKILL)
    assert pilot.rows("ps") == before
    (pilot.home / "go").touch()
    until(lambda: "No space left" in pilot("status").stderr)
    pilot("stop", "--keep")
    until(lambda: not pilot.processes())
    assert "stopped" in pilot("status").stdout


def start_with_a_limit_on_files(pilot):
    pilot.execute("prlimit", f"--fsize={2**26}", pilot.binary, "start", "--per-node", 1)
    pilot("wait", pilot.submit("head", "-c", 2**26 - 1, "/dev/zero"))
    pilot.submit("head", "-c", 2**26 + 1, "/dev/zero")
    until(lambda: "output/2: File too large" in pilot("status").stderr)


def test_output_beyond_ulimit_f_counts_as_a_full_disk(pilot):
    start_with_a_limit_on_files(pilot)
    pilot("cancel", 2)
    pilot("forget", 2)
    until(lambda: not has_trouble(pilot))
    writer = ["head", "-c", 2**26 + 1, "/dev/zero"]
    assert "signal XFSZ" in pilot("run", "--stdout", "big", "--", *writer, status=None).stderr


def test_a_coordinator_without_the_limit_on_files_loses_nothing(pilot):
    start_with_a_limit_on_files(pilot)
    pilot("stop", "--keep")
    pilot("start")
    pilot("wait", 2)
    assert len(pilot("output", 2).stdout) == 2**26 + 1


def test_a_limit_on_files_that_is_too_low_to_start_is_named_as_the_cause(pilot):
    start = ["prlimit", f"--fsize={2**20}", pilot.binary, "start", "--per-node", 1]
    assert "File too large" in pilot.execute(*start, status=None).stderr


def has_trouble(pilot):
    return "once there is room" in pilot("status").stderr


def test_cancel_forget_stop_and_resume_work_again_and_again(pilot, small_disk):
    pilot("start", "--per-node", 1)
    for _ in range(8):
        pilot("wait", pilot.submit("--array", "1-20", "head", "-c", 8000, "/dev/urandom"))
        pilot.submit("--array", "1-100", "--gpus", 64, "true")
    for finished in range(1, 17, 2):
        fill(small_disk)
        pilot("resume")
        fill(small_disk)
        pilot.kill_coordinator()
        pilot("resume")
        fill(small_disk)
        assert pilot.rows("cancel", finished + 1) == [{"cancelled": 100}]
        fill(small_disk)
        assert pilot.rows("forget", finished) == [{"forgotten": 1}]
        fill(small_disk)
        pilot("stop", "--keep")
    assert [job["state"] for job in pilot.status()["jobs"]] == ["cancelled"] * 8


def test_a_job_that_is_larger_than_the_reserve_can_be_forgotten(pilot, small_disk):
    pilot("start", "--per-node", 2)
    pilot("wait", pilot.submit("--array", "1-1500", "head", "-c", 8000, "/dev/urandom"))
    pilot("run", "echo", "kept")
    fill(small_disk)
    until(lambda: is_full(pilot))
    pilot("forget", 1)
    until(lambda: pilot("run", "true", status=None).returncode == 0)
    assert pilot("output", 2).stdout == "kept\n"


@pytest.mark.parametrize("has_neighbour", [False, True])
def test_a_task_that_fills_the_disk_can_be_cancelled(pilot, small_disk, has_neighbour):
    pilot("start", "--per-node", 2)
    neighbour = pilot.submit_sh(f"{gate()}; seq 3; touch done")
    runaway = pilot.submit("yes")
    until(lambda: has_trouble(pilot))
    if has_neighbour:  # its output then lies ahead of the news that the other has ended
        (pilot.home / "go").touch()
        until((pilot.home / "done").exists)
    pilot("cancel", runaway)
    pilot("forget", runaway)
    (pilot.home / "go").touch()
    assert pilot("output", neighbour, "--follow").stdout == "1\n2\n3\n"
    until(lambda: [job["id"] for job in pilot.status()["jobs"]] == [neighbour])
    until(lambda: pilot("run", "true", status=None).returncode == 0)


def test_stop_cancels_on_a_full_disk(pilot, small_disk):
    pilot("start", "--per-node", 1)
    pilot.submit("--array", "1-3", "yes")
    until(lambda: has_trouble(pilot))
    pilot("stop", "--cancel")
    assert [row["state"] for row in pilot.rows("tasks", 1)] == ["cancelled"] * 3


def test_a_block_that_starts_on_a_full_disk_waits_for_room(pilot, small_disk):
    pilot("start", "--setup", f"touch waits; {gate()}; echo loaded; touch prepared")
    job = pilot.submit("true")
    until((pilot.home / "waits").exists)
    fill(small_disk)
    (pilot.home / "go").touch()
    until((pilot.home / "prepared").exists)
    until(lambda: is_full(pilot))
    (small_disk / "filler").unlink()
    pilot("wait", job)
    assert lines_of(small_disk / "state/blocks/1/job.log") == ["loaded"]


STALL = """
#include <sys/syscall.h>
#include <unistd.h>
int fsync(int file) {
    while (access(FLAG, F_OK) == 0) usleep(20000);
    return syscall(SYS_fsync, file);
}
int fdatasync(int file) { return fsync(file); }
"""


@pytest.fixture
def stall(pilot):
    """While this file exists, no commit of the pilot's ends."""
    flag = pilot.home / "stall"
    pilot.preload(STALL, f'-DFLAG="{flag}"')
    yield flag
    flag.unlink(missing_ok=True)


def test_a_client_says_that_it_waits_for_a_stalled_disk(pilot, stall):
    pilot("start")
    stall.touch()
    submit = pilot.background("submit", "true")
    assert "has stalled" in submit.stderr.readline()
    stall.unlink()
    assert submit.communicate(timeout=PATIENCE)[0] == "1\n"


def test_a_flood_of_output_holds_up_no_other_task(pilot, stall):
    pilot("start", "--per-node", 2)
    pilot.submit_sh(f"{gate('stall')}; head -c 9000000 /dev/zero; touch flooded; yes")
    quiet = pilot.submit_sh(f"{gate('flooded')}; head -c 1000000 /dev/zero; touch done")
    pilot.running(2)
    stall.touch()
    until((pilot.home / "done").exists)
    stall.unlink()
    assert len(pilot("output", quiet, "--follow").stdout) == 1000000


@pytest.mark.parametrize("how", ["--cancel", "--drain"])
def test_stop_leaves_nothing_that_was_submitted_beside_it(pilot, stall, how):
    pilot("start", "--per-node", 1)
    stall.touch()
    clients = []
    for command in (["submit", "true"], ["stop", how], ["submit", "true"]):
        clients.append(pilot.background(*command))
        assert clients[-1].stderr.readline()  # it waits for the disk, or is refused
    stall.unlink()
    assert clients[1].wait(PATIENCE) == 0
    assert pilot.rows("tasks", "all", "--state", "waiting", "--state", "running") == []
