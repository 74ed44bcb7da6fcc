import itertools
import os
import pty
import random
import signal

from harness import PATIENCE, gate, until


def test_output_is_stored_byte_for_byte(started):
    data = random.Random(1).randbytes(30_000_000)
    (started.home / "data").write_bytes(data)
    result = started("run", "sh", "-c", "cat data; printf '\\377\\0' >&2", text=False)
    assert (result.stdout == data, result.stderr) == (True, b"\xff\0")
    started("stop")
    assert started("output", 1, text=False).stdout == data
    assert started("output", 1, "--stderr", text=False).stdout == b"\xff\0"


def test_the_output_of_many_tasks_is_never_mixed(started):
    code = "yes $PILOT_TASK | head -n $((PILOT_TASK * PILOT_TASK * 30000))"
    shown = started("run", "--array", "1-8", "sh", "-c", code).stdout
    expected = [(str(task), task * task * 30000) for task in range(1, 9)]

    def runs(text):
        return [(line, len(list(run))) for line, run in itertools.groupby(text.split())]

    assert sorted(runs(shown)) == expected
    assert runs(started("output", 1).stdout) == expected


def test_one_tasks_output_is_live(started):
    run = started.background("run", "sh", "-c", f"echo early; {gate()}; echo late")
    assert run.stdout.readline() == "early\n"
    follower = started.background("output", "last", "--follow")
    assert follower.stdout.readline() == "early\n"
    (started.home / "go").touch()
    assert run.stdout.read() == follower.stdout.read() == "late\n"


def test_output_goes_to_files_afresh_for_each_attempt(started):
    code = "echo out $PILOT_ATTEMPT; echo err >&2; [ $PILOT_ATTEMPT = 2 ]"
    path = "logs/{job}/{task}.log"
    result = started(
        "run",
        "--array",
        "4-5",
        "--retries",
        1,
        "--stdout",
        path,
        "--stderr",
        path,
        "sh",
        "-c",
        code,
    )
    assert result.stdout == ""
    assert {path.name: path.read_text() for path in (started.home / "logs/1").iterdir()} == {
        "4.log": "out 2\nerr\n",
        "5.log": "out 2\nerr\n",
        "4.log.attempt-1": "out 1\nerr\n",
        "5.log.attempt-1": "out 1\nerr\n",
    }


def test_two_names_of_one_file_share_it(started):
    code = "echo first; echo second >&2; echo third"
    started("run", "--stdout", "log", "--stderr", "./log", "sh", "-c", code)
    assert (started.home / "log").read_text() == "first\nsecond\nthird\n"
    assert started("run", "--stdout", "/dev/stdout", "echo", "hi").stdout == "hi\n"


def test_forget_gives_the_space_back(started):
    def size():
        files = (path for path in started.dir.rglob("*") if path.name != "reserve")
        return sum(path.lstat().st_size for path in files)

    started("run", "--array", "1-500", "seq", 10000)
    started("stop")
    before = size()
    assert started.rows("forget", "all") == [{"forgotten": 1}]
    assert size() < before / 50
    started("start")
    assert started.submit("true") == 2


def test_a_filter_that_outlives_the_script_keeps_its_output(started):
    assert started("run", "bash", "-c", "exec > >(cat); echo kept").stdout == "kept\n"


def test_a_reader_that_leaves_cancels_the_run(started):
    run = started.background("run", "yes")
    assert run.stdout.readline() == "y\n"
    run.stdout.close()
    assert run.wait(PATIENCE) == 128 + signal.SIGPIPE
    until(lambda: started.task(1)["state"] == "cancelled")


def test_users_text_cannot_steer_the_terminal(started):
    job = started.submit("--name", "a\x1b[2Jb", "sh", "-c", r"printf '\033]0;x\a\377' >&2; exit 1")
    shown = (
        started("wait", job, status=1).stderr
        + started("status").stdout
        + started("tasks", job).stdout
    )
    assert "[2Jb" in shown
    assert "\x1b" not in shown
    assert started.status()["jobs"][0]["name"] == "a\x1b[2Jb"


def test_wait_draws_a_bar_on_a_terminal(started):
    job = started.submit_sh(gate(), "--array", "1-3")
    screen, terminal = pty.openpty()
    waiter = started.background("wait", job, stderr=terminal)
    os.close(terminal)
    seen = b""
    while b"] 1 waiting, 2 running" not in seen:
        seen += os.read(screen, 1000)
    (started.home / "go").touch()
    assert waiter.wait(PATIENCE) == 0
    os.close(screen)
