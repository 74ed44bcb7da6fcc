"""The executor in place of a ProcessPoolExecutor."""

import collections
import contextlib
import importlib
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import time
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import cloudpickle
import pytest

from harness import PATIENCE, ROOT, lines_of, until
from pilotjob import CallFailed, Executor, _backlog

cloudpickle.register_pickle_by_value(sys.modules[__name__])
WITH_PACKAGE = {"PYTHONPATH": ROOT / "python"}


def wait_for(name):
    while not Path(name).exists():
        time.sleep(0.02)


def count_company(number):
    mark = Path(f"running-{number}")
    mark.touch()
    time.sleep(0.01)
    count = len(list(Path().glob("running-*")))
    mark.unlink()
    return count


def meet(number, count):
    Path(f"arrived-{number}").touch()
    for other in range(count):
        wait_for(f"arrived-{other}")
    return os.getpid()


def test_max_workers_limits_the_calls_on_a_larger_pilot(here):
    here("start", "--per-node", 4, "--wait")
    with Executor(2) as pool:
        assert pool.workers == 2
        assert len(set(pool.map(meet, [0, 1], [2, 2], timeout=PATIENCE))) == 2
        assert max(pool.map(count_company, range(40))) <= 2


def test_max_workers_is_the_size_of_a_private_pilot(here):
    with Executor(max_workers=3) as pool:
        assert pool.workers == 3
        assert len(set(pool.map(meet, range(3), [3] * 3, timeout=PATIENCE))) == 3


def test_an_executor_that_is_dropped_finishes_its_calls_and_ends_its_pilot(here):
    view = Executor(1).options(priority=1)
    call = view.submit(wait_for, "go")
    del view
    Path("go").touch()
    assert call.result(PATIENCE) is None
    until(lambda: not list(here.dir.parent.iterdir()))


def test_the_first_argument_may_be_a_directory(running):
    with Executor(running.dir) as pool:
        assert pool.workers == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"max_workers": 0}, "greater than 0"),
        ({"max_workers": 1.5}, "integer"),
        ({"max_tasks_per_child": 0}, "greater than 0"),
        ({"max_tasks_per_child": "1"}, "integer"),
        ({"initializer": 3}, "callable"),
        ({"mp_context": multiprocessing.get_context("fork")}, "cannot be forked"),
    ],
)
def test_a_bad_argument_is_named(here, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Executor(**arguments)


def test_workers_counts_what_the_calls_ask_for(here):
    here("start", "--per-node", 4, "--setup", "export CUDA_VISIBLE_DEVICES=GPU-a", "--wait")
    here("limit", "db", 3)
    shapes = [{}, {"gpus": 1}, {"gpus": 0.3}, {"gpus": 2}, {"ranks": 2}, {"resources": {"db": 1}}]
    with Executor() as pool:
        assert [pool.options(**shape).workers for shape in shapes] == [4, 1, 3, 0, 2, 3]


def test_calls_see_what_the_initializer_has_left_in_the_main_script(started):
    code = """import functools, os, pilotjob
model, cache = None, {}
class State: name = None
def load(name):
    global model, unknown
    model = unknown = cache['key'] = State.name = name
    with open('ledger', 'a') as ledger: print(os.getpid(), file=ledger)
def look(_): return model, unknown, cache['key'], State.name, scale
with pilotjob.Executor(initializer=load, initargs=['x']) as pool:
    for scale in (1, 2):
        as_argument = pool.submit(lambda function: function(0), look)
        print(*{as_argument.result(), *pool.map(look, range(50), chunksize=scale)})"""
    output = started.execute(sys.executable, "-c", code, env=WITH_PACKAGE).stdout
    assert output.splitlines() == [str((*"xxxx", scale)) for scale in (1, 2)]
    ledger = lines_of(started.home / "ledger")
    assert len(ledger) == len(set(ledger))


def test_an_initializer_that_fails_breaks_the_pool(running):
    with Executor(1, None, int, ["x"]) as pool:
        with pytest.raises(BrokenProcessPool, match="initializer has failed: ValueError"):
            list(pool.map(abs, range(20)))
        with pytest.raises(BrokenProcessPool):
            pool.submit(abs, 1)


@pytest.mark.parametrize("most", [1, 3])
def test_max_tasks_per_child_replaces_interpreters(running, most):
    def pid_of(number):
        if number % 2:
            raise ValueError(os.getpid())
        return os.getpid()

    with Executor(max_tasks_per_child=most) as pool:
        calls = [pool.submit(pid_of, number) for number in range(30)]
    pids = [call.exception().args[0] if call.exception() else call.result() for call in calls]
    counts = collections.Counter(pids)
    assert max(counts.values()) == most
    assert len(counts) <= 30 // most + 1
    assert not any(Path(f"/proc/{pid}").exists() for pid in counts if counts[pid] == most)


def test_an_interpreter_exits_in_good_order_after_its_last_call(running):
    def fail_with_a_file_open():
        socket.setdefaulttimeout(30)
        socket.log = open("log", "w")  # noqa: SIM115
        socket.log.write("kept")
        raise ValueError("x" * 2**20)

    with Executor(max_tasks_per_child=1) as pool:
        assert isinstance(pool.submit(fail_with_a_file_open).exception(PATIENCE), ValueError)
    assert Path("log").read_text() == "kept"


@pytest.mark.parametrize("method", [Executor.terminate_workers, Executor.kill_workers])
def test_terminate_workers_ends_all_calls_and_shuts_down(running, method):
    with Executor(1) as pool:
        first, second = (pool.submit(time.sleep, 600) for _ in range(2))
        until(first.running)
        method(pool)
        assert second.cancelled()
        assert isinstance(first.exception(PATIENCE), BrokenProcessPool)
        with pytest.raises(RuntimeError, match="after shutdown"):
            pool.submit(abs, 1)
    assert running.rows("ps") == []


def test_kill_ends_a_call_that_runs_and_cancels_one_that_waits(running):
    with Executor(1) as pool:
        first, second = (pool.submit(time.sleep, 600) for _ in range(2))
        until(first.running)
        assert (running.task(first.task)["state"], second.task) == ("running", None)
        pool.kill(second)
        pool.kill(first)
        assert second.cancelled()
        assert isinstance(first.exception(PATIENCE), CallFailed)
        assert pool.submit(abs, -1).result(PATIENCE) == 1


@pytest.mark.parametrize("chunksize", [1, 3])
def test_interrupting_map_ends_its_calls_and_no_others(running, chunksize):
    code = f"""import pilotjob, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
pool = pilotjob.Executor()
other = pool.submit(__import__('os').system, 'until [ -e go ]; do sleep 0.02; done')
try:
    list(pool.map(time.sleep, [600] * 50, chunksize={chunksize}))
except KeyboardInterrupt:
    print(pool.submit(abs, -1).result(), flush=True)
print(other.result())"""
    client = running.spawn(sys.executable, "-c", code, env=WITH_PACKAGE)
    running.running(2)
    client.send_signal(signal.SIGINT)
    assert client.stdout.readline() == "1\n"
    (running.home / "go").touch()
    assert client.communicate(timeout=PATIENCE)[0] == "0\n"


def test_map_reads_its_input_at_once_and_its_results_outlast_the_pool(running):
    numbers = iter(range(10))
    with Executor() as pool:
        results = pool.map(pow, numbers, [2] * 11, chunksize=4)
        assert list(numbers) == []
    assert list(results) == [number**2 for number in range(10)]


def test_map_with_a_buffersize_takes_endless_input(running):
    numbers = iter(range(10**18))
    with Executor() as pool:
        results = pool.map(abs, numbers, buffersize=3)
        assert [next(results) for _ in range(5)] == [0, 1, 2, 3, 4]
        assert next(numbers) == 8


def test_map_over_large_items_runs_in_bounded_memory(started):
    code = """import pilotjob, pilotjob._backlog, pilotjob._batches, tracemalloc
pilotjob._backlog.MOST_BYTES_IN_MEMORY = pilotjob._batches.MOST_BYTES_IN_BATCH = 1 << 20
tracemalloc.start()
with pilotjob.Executor() as pool:
    results = pool.map(bytes, (bytes([number]) * 400_000 for number in range(200)))
assert all(data == bytes([number]) * 400_000 for number, data in enumerate(results))
print(tracemalloc.get_traced_memory()[1])"""
    assert int(started.execute(sys.executable, "-c", code, env=WITH_PACKAGE).stdout) < 30e6


def test_map_with_a_buffersize_takes_bounded_disk_space(running, monkeypatch):
    def on_disk():
        total = 0
        for link in Path("/proc/self/fd").iterdir():
            with contextlib.suppress(OSError):
                total += link.stat().st_size if os.readlink(link).startswith(str(folder)) else 0
        return total

    folder = running.home / "backlog"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setattr(_backlog, "MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(_backlog, "LEAST_BYTES_IN_FILE", 200_000, raising=False)
    items = [bytes([number]) * (50_000 + number) for number in range(200)]
    sizes = []
    with Executor() as pool:
        for item, result in zip(items, pool.map(bytes, items, buffersize=4), strict=True):
            assert result == item
            sizes.append(on_disk())
    assert 0 < max(sizes) < 3e6
    assert on_disk() == 0


def test_what_a_call_prints_arrives_as_it_goes_and_only_once(running):
    code = """import os, pilotjob, time
def talk():
    for gate in 'ab':
        print('before', gate)
        os.write(1, 'é'.encode()[:1])
        while not os.path.exists(gate): time.sleep(0.02)
        os.write(1, 'é'.encode()[1:])
pilotjob.Executor().submit(talk)"""
    client = running.spawn(sys.executable, "-c", code, env=WITH_PACKAGE)
    for gate, line in [("a", "before a\n"), ("b", "ébefore b\n")]:
        assert client.stdout.readline() == line
        (running.home / gate).touch()
    assert client.stdout.read() == "é"


def test_calls_after_a_reload_run_the_new_module(running, monkeypatch):
    source = running.home / "edited_module.py"
    source.write_text("def version(_): return 'old'")
    monkeypatch.syspath_prepend(running.home)
    module = importlib.import_module(source.stem)
    with Executor() as pool:
        assert set(pool.map(module.version, range(200))) == {"old"}
        source.write_text("def version(_): return 'the new one'")
        importlib.reload(module)
        assert set(pool.map(module.version, range(200))) == {"the new one"}
        assert pool.submit(lambda: module.version(0)).result() == "the new one"
