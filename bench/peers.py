#!/usr/bin/env python3
"""Times a warm Parsl, Dask, TaskVine or pilotjob, on loopback, with its files in memory.

Usage: peers.py PEER WORKERS TASKS together|alone [COMMAND...]
Prints the seconds per task. Without a command the task is a function that does nothing.
"""

import contextlib
import functools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import IN_MEMORY, ROOT, local_pilot, timed

Runner = Callable[[int], object]
OFFLINE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up; exec "$@"', "sh"]


def python_for(peer: str) -> Path:
    return ROOT / "build" / ("taskvine" if peer == "TaskVine" else "engines") / "bin/python"


def trial(peer: str, workers: int, tasks: int, mode: str, *command: str) -> float:
    """For the other benchmarks. A peer has its own Python, and a network with only loopback."""
    python = python_for(peer)
    argv = [str(word) for word in (python, __file__, peer, workers, tasks, mode, *command)]
    environment = os.environ | {"PATH": f"{python.parent}:{os.environ['PATH']}"}
    return float(subprocess.check_output([*OFFLINE, *argv], env=environment).splitlines()[-1])


def task_for(command: list[str]) -> Callable[[], object]:
    return functools.partial(subprocess.check_call, command) if command else functools.partial(int)


@contextlib.contextmanager
def pilotjob(workers: int, command: list[str]) -> Iterator[Runner]:
    from pilotjob import Executor

    task = task_for(command)
    with local_pilot("--per-node", workers, parent=IN_MEMORY), Executor() as pool:

        def run(count: int) -> None:
            for future in [pool.submit(task) for _ in range(count)]:
                future.result()

        yield run


@contextlib.contextmanager
def parsl(workers: int, command: list[str]) -> Iterator[Runner]:
    """Its executor alone, without the cost of the data-flow kernel."""
    from parsl import Config, HighThroughputExecutor, load
    from parsl.providers import LocalProvider

    executor = HighThroughputExecutor(
        address="127.0.0.1",
        max_workers_per_node=workers,
        cores_per_worker=1e-3,
        prefetch_capacity=64 if workers < 64 else 0,
        poll_period=1,
        provider=LocalProvider(),
    )
    task = task_for(command)
    with load(Config(executors=[executor], usage_tracking=0, initialize_logging=False)):

        def run(count: int) -> None:
            for future in [executor.submit(task, {}) for _ in range(count)]:
                future.result()

        yield run


@contextlib.contextmanager
def dask(workers: int, command: list[str]) -> Iterator[Runner]:
    from distributed import Client, LocalCluster

    processes = min(workers, len(os.sched_getaffinity(0)))
    task = task_for(command)
    with (
        LocalCluster(
            n_workers=processes,
            threads_per_worker=workers // processes,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=50,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield lambda count: client.gather(client.map(lambda _: task(), range(count), pure=False))


@contextlib.contextmanager
def taskvine(workers: int, command: list[str]) -> Iterator[Runner]:
    from ndcctools.taskvine import Manager, Task

    manager = Manager(port=0, run_info_path=os.getcwd())
    manager.tune("prefer-dispatch", 1)

    def run(count: int) -> None:
        for _ in range(count):
            manager.submit(Task(" ".join(command), cores=1, memory=1, disk=1))
        while not manager.empty():
            if (ended := manager.wait(60)) and not ended.successful():
                sys.exit(f"a task has ended with {ended.result}")

    argv = ["vine_worker", f"--cores={workers}", "--workspace=work", "127.0.0.1", str(manager.port)]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as worker:
        try:
            yield run
        finally:
            worker.terminate()
            manager._free()  # while its folder is there


def main() -> None:
    peer, workers, tasks, mode, *command = sys.argv[1:]
    start = {"pilotjob": pilotjob, "Parsl": parsl, "Dask": dask, "TaskVine": taskvine}[peer]
    with tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder, contextlib.ExitStack() as stack:
        os.chdir(folder)
        run = stack.enter_context(start(int(workers), command))
        for _ in range(3):
            run(max(int(workers), 50))
        if mode == "alone":
            result = statistics.median(timed(lambda: run(1)) for _ in range(int(tasks)))
        else:
            result = timed(lambda: run(int(tasks))) / int(tasks)
    print(result)


if __name__ == "__main__":
    main()
