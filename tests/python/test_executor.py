import concurrent.futures
import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import cloudpickle
import pytest

from harness import PATIENCE, ROOT, is_alive, parent_of, until
from pilotjob import CallFailed, Executor, PilotError
from pilotjob._place import PrivatePilot

cloudpickle.register_pickle_by_value(sys.modules[__name__])


def wait_for(name):
    Path(f"started-{name}").touch()
    while not Path(name).exists():
        time.sleep(0.02)
    return name


@pytest.fixture
def pool(running):
    with Executor() as executor:
        yield executor


def test_many_calls_share_two_interpreters_with_commands_between(pool, running):
    assert list(pool.map(lambda x: x * x, range(20_000))) == [x * x for x in range(20_000)]
    before = set(pool.map(lambda _: os.getpid(), range(500)))
    running("run", "--array", "1-20", "sh", "-c", "setsid sleep 600 & true")
    assert len(before | set(pool.map(lambda _: os.getpid(), range(500)))) <= 2
    pool.shutdown()
    assert [job["name"] for job in running.status()["jobs"]] == ["setsid"]


def test_an_exception_comes_with_its_traceback(pool):
    def divide(number):
        return 1 / number

    error = pool.submit(divide, 0).exception()
    assert isinstance(error, ZeroDivisionError)
    assert "in divide\n    return 1 / number" in str(error.__cause__)


def test_a_call_that_crashes_or_cannot_be_pickled_fails_alone(pool):
    def act(number):
        if number == 3:
            os.kill(os.getpid(), signal.SIGSEGV)
        if number == 5:
            os._exit(0)
        if number == 7:
            raise ValueError(threading.Lock())
        return threading.Lock() if number == 9 else number

    lock = threading.Lock()
    futures = [pool.submit(act, number) for number in range(12)]
    futures += [pool.submit(act, lock), pool.submit(lambda: lock), pool.submit(sys.exit, 4)]
    errors = {
        index: future.exception() for index, future in enumerate(futures) if future.exception()
    }
    assert {index: type(error) for index, error in errors.items()} == {
        3: CallFailed,
        5: CallFailed,
        7: CallFailed,
        9: TypeError,
        12: TypeError,
        13: TypeError,
        14: SystemExit,
    }
    assert "signal 11" in str(errors[3])
    assert "without an answer" in str(errors[5])


def test_100_mb_go_there_and_back(pool):
    data = os.urandom(100_000_000)
    assert pool.submit(lambda given: given[::-1], data).result() == data[::-1]


def test_a_function_crosses_once(pool, running):
    ballast = os.urandom(1_000_000)

    def measure():
        return len(ballast)

    for _ in range(5):
        assert pool.submit(measure).result() == len(ballast)
    agent = running.rows("workers")[0]["agent_pid"]
    copies = [fd for fd in Path(f"/proc/{agent}/fd").iterdir() if "a function" in str(fd.resolve())]
    assert len(copies) == 1
    written = int(Path(f"/proc/{agent}/io").read_text().split()[3])
    assert written < 2 * len(ballast)


def test_what_a_call_prints_is_printed_here(pool, capsys):
    pool.submit(print, "hello").result()
    assert capsys.readouterr().out == "hello\n"


def test_another_version_of_python_is_named(running):
    other = ROOT / "build/engines/bin/python"
    if not other.exists() or other.samefile(sys.executable):
        pytest.skip("there is no other Python")
    with (
        Executor(python=other) as pool,
        pytest.raises(RuntimeError, match=r"client has Python 3\.\d+, and .* is Python 3\.\d+"),
    ):
        pool.submit(abs, 1).result()


def test_calls_may_ask_for_cores_gpus_and_time(here):
    here("start", "--per-node", 2, "--setup", "export CUDA_VISIBLE_DEVICES=GPU-a", "--wait")
    with Executor() as pool:
        assert pool.options(cores=2).submit(os.getenv, "PILOT_CORES").result() == "2"
        assert pool.options(gpus=1).submit(os.getenv, "CUDA_VISIBLE_DEVICES").result() == "GPU-a"
        assert pool.options(ranks=2).submit(os.getenv, "PILOT_RANK").result() == ["0", "1"]
        assert "time limit" in str(pool.options(time=0.3).submit(time.sleep, 600).exception())
        with pytest.raises(PilotError, match="no node has more than 1"):
            pool.options(gpus=2).submit(abs, 1).result()


def test_only_a_call_that_waits_can_be_cancelled(pool, running):
    busy = [pool.submit(wait_for, "go") for _ in range(2)]
    until(lambda: all(future.running() for future in busy))
    waiting = pool.submit(wait_for, "never")
    until(lambda: any(job["tasks"]["waiting"] for job in running.status()["jobs"]))
    assert (busy[0].cancel(), waiting.cancel()) == (False, True)
    until(lambda: any(job["tasks"]["cancelled"] for job in running.status()["jobs"]))
    (running.home / "go").touch()
    assert len(concurrent.futures.wait([*busy, waiting], PATIENCE).done) == 3
    assert not (running.home / "started-never").exists()


def test_a_call_that_someone_else_cancels_ends(pool, running):
    futures = [pool.submit(wait_for, "never") for _ in range(3)]
    until(lambda: sum(sum(job["tasks"].values()) for job in running.status()["jobs"]) == 3)
    running("cancel", "all")
    assert all("cancelled" in str(future.exception(PATIENCE)) for future in futures)


def test_calls_ride_out_a_restart_and_run_once(pool, running):
    def note(number):
        with open("ledger", "a") as ledger:
            print(number, file=ledger)
        return number

    futures = [pool.submit(note, number) for number in range(5000)]
    futures[100].result()
    os.kill(running.status()["coordinator"]["pid"], signal.SIGKILL)
    assert [future.result(PATIENCE) for future in futures] == list(range(5000))
    assert len((running.home / "ledger").read_text().split()) == 5000


def test_the_calls_of_a_client_that_has_died_are_cancelled(running):
    code = "import pilotjob, time\n" + "pilotjob.Executor().submit(time.sleep, 600)\n" * 3
    code += "time.sleep(600)"
    client = running.spawn(sys.executable, "-c", code, env={"PYTHONPATH": ROOT / "python"})
    pids = [row["pid"] for row in running.running(2)]
    client.kill()
    until(lambda: running.status()["jobs"] == [])
    assert not any(map(is_alive, pids))


def test_with_no_pilot_it_has_one_of_its_own(here):
    with Executor(pilot={"per_node": 1}) as pool:
        assert pool.submit(subprocess.check_output, ["echo"]).result() == b"\n"
    assert (here.processes(), list(here.dir.parent.iterdir())) == ([], [])


def test_a_private_pilot_whose_coordinator_fails_leaves_nothing(here):
    private = PrivatePilot({"per_node": 1, "wait": True})
    directory = Path(private.directory)
    coordinator = here.rows("status", "--dir", directory)[0]["coordinator"]["pid"]
    watchdog = parent_of(coordinator)
    os.kill(coordinator, signal.SIGSTOP)
    for file in directory.glob("journal.db*"):
        file.write_bytes(b"x" * 8192)
    os.kill(coordinator, signal.SIGKILL)  # Its successor cannot learn of the block.
    until(lambda: not is_alive(watchdog))
    assert here.processes() == []
    with pytest.warns(RuntimeWarning, match="is damaged"):
        private.close()


def python(pilot, code):
    preamble = "import os, sys, threading, time; from pilotjob import *\n"
    return pilot.spawn(sys.executable, "-c", preamble + code, env={"PYTHONPATH": ROOT / "python"})


def test_a_program_that_just_ends_waits_for_its_calls_and_leaves_nothing(pilot):
    assert python(pilot, "Executor().submit(os.mkdir, 'made')").wait(PATIENCE) == 0
    assert (pilot.home / "made").exists()
    assert not list(pilot.dir.parent.iterdir())


def test_a_thread_may_wait_after_the_main_one_has_ended(started):
    code = "job = Client().submit(['sleep', '0.3']); threading.Thread(target=job.wait).start()"
    assert python(started, code).wait(PATIENCE) == 0


def test_an_interrupt_ends_the_calls_that_run(running):
    def interrupt_a_call():
        with Executor() as pool:
            pool.submit(time.sleep, 600)
            running.running()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupt_a_call()
    until(lambda: not running.rows("ps"))


@pytest.mark.parametrize("end", ["with pool: pass", "pool.shutdown(False); call.result()"])
def test_an_interrupt_during_shutdown_ends_the_calls_and_leaves_nothing(pilot, end):
    code = f"""import signal; signal.signal(2, signal.default_int_handler)
pool = Executor()
call = pool.submit(os.system, 'touch began; sleep 600')
{end}"""
    client = python(pilot, code)
    until((pilot.home / "began").exists)
    client.send_signal(signal.SIGINT)
    assert client.wait(PATIENCE) == -signal.SIGINT
    assert not list(pilot.dir.parent.iterdir())


def test_calls_that_a_stop_has_failed_do_not_run_later(running):
    with Executor() as pool:
        calls = [pool.submit(time.sleep, 600) for _ in range(5)]
        running.running(2)
        running("stop", "--keep")
    assert all(call.exception() for call in calls)
    assert {row["state"] for row in running.rows("tasks", "all")} <= {"cancelled"}


def test_a_call_whose_future_has_failed_is_not_retried(pool, running):
    assert pool.submit(int, "x").exception(PATIENCE)
    assert "holds calls" in running.refusal("retry", "all")


def test_calls_that_have_succeeded_are_no_reason_to_refuse_a_retry(pool, running):
    assert pool.submit(int, "1").result(PATIENCE) == 1
    assert running.rows("retry", "all") == [{"queued": 0}]


def test_a_call_does_not_move_later_ones_to_another_directory(here):
    with Executor(pilot={"per_node": 1}) as pool:
        pool.submit(os.chdir, "/").result()
        assert pool.submit(os.getcwd).result() == str(here.home)


def test_a_client_that_ends_loses_no_submission(started):
    submit = "[c.submit_soon(['true'], gpus=9) for _ in range(500)]"
    for code in (f"with Client() as c: {submit}", f"c = Client(); {submit}"):
        assert python(started, code).wait(PATIENCE) == 0
    assert len(started.rows("tasks", "all")) == 1000


def test_a_child_of_multiprocessing_ends_as_a_program_does(started):
    code = """import multiprocessing
def child():
    client, pool = Client(), Executor()
    pool.submit(os.system, 'sleep 0.5; touch made')
    pool.shutdown(wait=False)
    for _ in range(200): client.submit_soon(['true'], gpus=9)
multiprocessing.get_context('fork').Process(target=child).start()"""
    assert python(started, code).wait(PATIENCE) == 0
    assert (started.home / "made").exists()
    assert len(started.rows("tasks", "all")) == 200


def test_a_callback_that_exits_leaves_no_submission_unsettled(started):
    code = """import sys
with Client() as client:
    client.submit(['true'], gpus=9)
    futures = [client.submit_soon(['true'], gpus=9) for _ in range(500)]
    for future in futures:
        try: future.add_done_callback(lambda _: sys.exit(1))
        except SystemExit: pass
assert all(future.done() for future in futures)"""
    assert python(started, code).wait(PATIENCE) == 0


def test_a_callback_may_close_its_client(started):
    code = """client = Client()
futures = [client.submit_soon(['true'], gpus=9) for _ in range(200)]
futures[100].add_done_callback(lambda _: client.close())"""
    assert python(started, code).wait(PATIENCE) == 0
    assert len(started.rows("tasks", "all")) == 200


@pytest.mark.parametrize(
    "use",
    [
        "with Client() as it: freeze(); it.submit(['true'])",
        "it = Client(); freeze(); it.submit(['true'])",
        "with Executor() as it: freeze(); it.submit(int).result()",
    ],
)
def test_one_interrupt_is_enough_while_the_coordinator_is_away(started, use):
    coordinator = started.status()["coordinator"]["pid"]
    code = f"""import signal; signal.signal(2, signal.default_int_handler)
def freeze():
    os.kill({coordinator}, signal.SIGSTOP)
    threading.Timer(0.3, os.kill, (os.getpid(), 2)).start()
{use}"""
    try:
        assert python(started, code).wait(PATIENCE) == -signal.SIGINT
    finally:
        os.kill(coordinator, signal.SIGCONT)


def test_waiting_for_a_job_that_is_forgotten_unseen_ends(started):
    code = """client = Client()
gate = ['sh', '-c', 'until [ -e $0 ]; do sleep 0.02; done']
futures = [client.submit([*gate, name]).future() for name in 'ab']
client.job(2).done()
print(flush=True)
print(futures[1].exception())"""
    client = python(started, code)
    client.stdout.readline()
    client.send_signal(signal.SIGSTOP)
    for job, name in enumerate("ab", 1):
        (started.home / name).touch()
        started("wait", job)
    started("forget", "all")
    client.send_signal(signal.SIGCONT)
    assert client.communicate(timeout=PATIENCE)[0].startswith("there is no job 2")


def test_calls_that_are_not_yet_read_cannot_be_forgotten(started):
    client = python(started, "print(Executor().submit(os.kill, os.getpid(), 19).result())")
    until(lambda: [job for job in started.status()["jobs"] if job["state"] == "succeeded"])
    assert started.rows("forget", "all") == [{"forgotten": 0}]
    client.send_signal(signal.SIGCONT)
    assert client.communicate(timeout=PATIENCE)[0] == "None\n"


def test_a_call_that_was_dropped_while_its_client_was_cut_off_fails(running):
    with Executor() as pool:
        call = pool.submit(time.sleep, 600)
        until(call.running)
        port = int(running.status()["coordinator"]["endpoint"].rpartition(":")[2])
        # Its connection ends, and it stalls before it makes another.
        channel = pool._session.calls.channel
        connect, is_dropped = channel._connect, threading.Event()
        channel._connect = lambda: is_dropped.wait() and connect()
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as line:
                if line.family == socket.AF_INET and line.getpeername()[1] == port:
                    line.shutdown(socket.SHUT_RDWR)
        until(lambda: not running.status()["jobs"])
        is_dropped.set()
        assert "away too long" in str(call.exception(PATIENCE))


def test_a_callback_that_exits_harms_no_other_call(pool):
    call = pool.submit(wait_for, "go")
    call.add_done_callback(sys.exit)
    Path("go").touch()
    assert call.result() == "go"
    assert pool.submit(abs, -1).result(PATIENCE) == 1


def test_variables_of_some_calls_add_to_those_of_all(running):
    with Executor(env={"A": "1"}) as pool:
        assert list(pool.options(env={"B": "2"}).map(os.getenv, "AB")) == ["1", "2"]
