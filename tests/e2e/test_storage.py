"""Journals that are damaged or old, and output that is huge."""

import contextlib
import json
import os
import shutil
import sqlite3
import struct
import tarfile
from pathlib import Path

import pytest

from harness import ROOT, gate, lines_of, until


def test_an_emptied_journal_is_not_taken_for_a_new_one(started):
    started("limit", "matlab", 2)
    started("run", "true")
    started("stop")
    journal = started.dir / "journal.db"
    content = journal.read_bytes()
    journal.write_bytes(b"")
    assert "it is empty" in started.refusal("resume")
    assert "nothing can be read" in started.refusal("resume", "--salvage")
    journal.write_bytes(bytes(100) + content[100:])
    summary = started("resume", "--salvage").stderr
    assert "saved 1 job and 1 result" in summary
    assert "lost" not in summary
    assert started.rows("limit")[0]["total"] == 2


def test_a_file_that_cannot_be_written_fails_its_task_alone(started):
    started("run", "--stdout", "/dev/full", "seq", 10, status=1)
    assert (
        "No space left"
        in started("run", "-n", 2, "--stdout", "/dev/full", "seq", 10, status=1).stderr
    )
    started("run", "true")


def killed_halfway(pilot):
    """Returns the tasks whose success is not on record. Nothing is left running."""
    pilot("start", "--per-node", 2, "--lease", "5s")
    pilot.submit_sh(
        f"[ $PILOT_TASK -le 500 ] || {gate()}; echo $PILOT_TASK >>ledger", "--array", "1-1000"
    )
    until(lambda: [row["task"] > 500 for row in pilot.rows("ps")] == [True, True])
    for _ in range(5):
        pilot.submit("true")
    pilot.kill_coordinator()
    until(lambda: not pilot.processes())
    (pilot.home / "go").touch()
    (pilot.home / "ledger").unlink()
    return {row["task"] for row in pilot.rows("tasks", 1) if row["state"] != "succeeded"}


def finish(pilot):
    pilot("start")
    pilot("wait", "all")
    assert pilot.status()["jobs"][0]["tasks"]["succeeded"] == 1000
    return set(map(int, lines_of(pilot.home / "ledger")))


def punch(path, offset, size=8192):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(size))


@pytest.mark.parametrize("cut", [0, 1000])
def test_a_journal_that_is_whole_or_torn_at_its_end_resumes(pilot, cut):
    unfinished = killed_halfway(pilot)
    log = pilot.dir / "journal.db-wal"
    os.truncate(log, log.stat().st_size - cut)
    assert finish(pilot) == unfinished


def test_a_hole_in_the_log_is_reported_and_what_follows_it_is_salvaged(pilot):
    killed_halfway(pilot)
    log = pilot.dir / "journal.db-wal"
    punch(log, log.stat().st_size // 2)
    damaged = log.read_bytes()
    assert "byte offset" in pilot.refusal("resume")
    assert "--salvage" in pilot.refusal("start")
    assert "saved 6 jobs" in pilot("resume", "--salvage").stderr
    assert [
        path.read_bytes() == damaged for path in pilot.dir.glob("damaged-*/journal.db-wal")
    ] == [True]
    assert len(finish(pilot)) < 1000


@pytest.mark.parametrize(("table", "attempt"), [("successes", 1), ("attempts", 2)])
def test_a_hole_in_the_journal_costs_only_the_results_that_it_held(started, table, attempt):
    code = f"[ $PILOT_ATTEMPT -ge {attempt} ] && echo $PILOT_TASK >>ledger"
    started("run", "--array", "1-1000", "--retries", 1, "sh", "-c", code)
    ended = started.task("1.500")["ended"]
    started("stop")
    (started.home / "ledger").unlink()
    journal = started.dir / "journal.db"
    # Protobuf and SQLite order the bytes of a number differently.
    stored = struct.pack("<d" if table == "successes" else ">d", ended)
    with contextlib.closing(sqlite3.connect(journal)) as database:
        database.execute("VACUUM")  # Old copies of the row go.
    punch(journal, offset := journal.read_bytes().index(stored) // 4096 * 4096, 4096)
    assert f"zeros from byte offset {offset}" in started.refusal("start")
    assert f"Some rows are lost, of: {table}" in started("resume", "--salvage").stderr
    again = finish(started)
    assert 500 in again
    assert len(again) < 250


def test_damaged_results_in_a_sound_page_are_named_with_the_remedy(started):
    started("run", "--array", "1-1000", "sh", "-c", "echo $PILOT_TASK >>ledger")
    started("stop")
    (started.home / "ledger").unlink()
    with contextlib.closing(sqlite3.connect(started.dir / "journal.db")) as database, database:
        database.execute("UPDATE successes SET results = substr(results, 4) WHERE bucket = 1")
    assert "resume --salvage" in started.refusal("tasks", 1)
    assert "Some rows are lost, of: successes" in started("resume", "--salvage").stderr
    assert finish(started) == set(range(65, 129))


def test_a_task_whose_output_is_lost_in_a_hole_runs_again(started):
    output = "".join(f"piece {number:0500}\n" for number in range(1, 201))
    started("run", "--array", "1-200", "printf", "piece %0500d\n", "{}")
    started("stop")
    journal = started.dir / "journal.db"
    offset = journal.read_bytes().index(b"piece %0500d" % 100) // 4096 * 4096
    punch(journal, offset, 4096)
    started("resume", "--salvage")
    started("start")
    started("wait", 1)
    assert started("output", 1).stdout == output


NO_LOCKS = """
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>
static int refuse(void) { errno = REFUSAL; return -1; }
static int control(int fd, int command, long value) {
    int locks = (command >= F_GETLK && command <= F_SETLKW) || (command >= 36 && command <= 38);
    return locks ? refuse() : syscall(SYS_fcntl, fd, command, value);
}
int flock() __attribute__((alias("refuse")));
int lockf_() __asm__("lockf") __attribute__((alias("refuse")));
int fcntl_() __asm__("fcntl") __attribute__((alias("control")));
int fcntl64_() __asm__("fcntl64") __attribute__((alias("control")));
"""


@pytest.mark.parametrize("refusal", ["ENOLCK", "ENOSYS"])
def test_one_coordinator_wins_on_a_file_system_without_locks(pilot, refusal):
    pilot.preload(NO_LOCKS, f"-DREFUSAL={refusal}")
    pilot.execute("flock", "file", "true", status=71 if refusal == "ENOLCK" else 65)
    starts = [pilot.background("start", "--foreground") for _ in range(2)]
    messages = sorted(start.stderr.readline() for start in starts)
    assert "belongs to the coordinator" in messages[0]
    assert "block 1" in messages[1]
    pids = {str(pid) for pid in pilot.processes()}
    assert [line for line in lines_of(Path("/proc/locks")) if line.split()[4] in pids] == []
    pilot("run", "true")
    pilot("stop")
    assert pilot.task("1")["state"] == "succeeded"


def test_huge_binary_output_is_stored_whole_beside_other_tasks(started):
    size = int(os.environ.get("PILOT_TEST_OUTPUT_MIB", 400)) << 20
    source = f"yes \"$(printf '\\377\\1x')\" | tr '\\n' '\\0' | head -c {size}"
    job = started.submit_sh(source)
    started("run", "--array", "1-1000", "true")
    while started("wait", job, "--timeout", "10s", status=None).returncode == 124:
        started.status()
    stored = started.execute("sh", "-c", f"pilot output {job} | cksum").stdout
    assert stored == started.execute("sh", "-c", f"{source} | cksum").stdout


def assert_kept(found, expected):
    """Later versions may add fields."""
    assert [
        {key: row[key] for key in old} for row, old in zip(found, expected, strict=True)
    ] == expected


def test_the_steps_in_an_old_directory_do_not_become_jobs(pilot):
    with tarfile.open(ROOT / "tests/fixtures/format-3-with-step.tar.xz") as archive:
        archive.extractall(pilot.home)
    shutil.copytree(pilot.home / "state", pilot.dir)
    pilot("resume")
    assert [job["id"] for job in pilot.status()["jobs"]] == [1]
    assert pilot("output", "all").stdout == "kept\n"
    assert {event.get("job", 1) for event in pilot.rows("events")} == {1}
    until(lambda: not any((pilot.dir / "output").iterdir()))
    assert pilot.submit("true") == 2
    # A stop would wait for the lease of the old node.
    pilot.kill_coordinator()
    shutil.rmtree(pilot.dir)


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_directory_of_each_format_opens_whole(pilot, version):
    """tests/fixtures/README.md says how they were made."""
    old = pilot.home / "old"
    with tarfile.open(ROOT / f"tests/fixtures/format-{version}.tar.xz") as archive:
        archive.extractall(old)
    shutil.copytree(old / "state", pilot.dir)
    pilot("resume")
    assert_kept(pilot.rows("tasks", "all"), json.loads((old / "expected.json").read_text()))
    if version >= 2:
        assert_kept(pilot.rows("events"), json.loads((old / "events.json").read_text()))
    assert pilot("output", 1).stdout == "1\n2\n3\n"
    assert pilot("output", 2).stdout.split() == list(map(str, range(1, 10001)))
    assert pilot.submit("--key", "kept", "-n", 2, "--time", "1h", "echo", "later", cwd="/") == 4
    assert "another command" in pilot.refusal("submit", "--key", "kept", "false")
    pilot("start", "--per-node", 2)
    assert pilot("output", 4, "--follow").stdout == "later\nlater\n"
    if version >= 2:
        assert pilot("output", 6, "--follow").stdout == "last\n"
    if version >= 4:
        assert pilot.task("13.1")["leftovers"] == 1
        assert pilot.rows("limit") == [{"name": "matlab", "total": 1.5, "used": 0}]
        assert pilot("output", 14, "--follow").stdout == "stored 007\n"
        pilot("release", "15.2")
        assert pilot("output", "16.2", "--follow").stdout == "each 2\n"
        assert pilot.task("16.1")["state"] == "waiting"
        queue = pilot("slurm", "--", "squeue", "--noheader", "--name=wrap", "--format=%i %r")
        assert queue.stdout == "131857921 JobHeldUser\n"
    if version >= 3:
        assert "forgotten job 10" in pilot.refusal("retry", 11, "--state", "cancelled")
