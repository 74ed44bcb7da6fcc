"""What the benchmarks share: a pilot to measure, and timing against a reference."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("PILOT_BUILD", ROOT / "build")).resolve()
PILOT = str(BUILD / "pilot")
CORES = len(os.sched_getaffinity(0))
IN_MEMORY = Path("/dev/shm")

sys.path.insert(0, str(ROOT / "python"))
os.environ["PATH"] = f"{BUILD}:{os.environ['PATH']}"


def pilot(*arguments: object) -> str:
    result = subprocess.run([PILOT, *map(str, arguments)], capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return result.stdout


def rows(*arguments: object) -> list[Any]:
    return [json.loads(line) for line in pilot(*arguments, "--json").splitlines()]


@contextlib.contextmanager
def state_directory(parent: Path = BUILD) -> Iterator[Path]:
    """By default it lies beside the build, and so on a real disk."""
    with tempfile.TemporaryDirectory(dir=parent) as directory:
        os.environ["PILOT_DIR"] = directory
        try:
            yield Path(directory)
        finally:
            subprocess.run([PILOT, "stop", "--cancel"], capture_output=True)


@contextlib.contextmanager
def local_pilot(*options: object, parent: Path = BUILD) -> Iterator[Path]:
    with state_directory(parent) as directory:
        pilot("start", "--site", "local", "--wait", *options)
        yield directory


def coordinator_pid() -> int:
    return int(rows("status")[0]["coordinator"]["pid"])


def children(pid: int) -> list[int]:
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def node_processes() -> list[int]:
    """The supervisor of the one node, and its agent, workers and PMIx server."""
    supervisor = int(proc_field(rows("workers")[0]["agent_pid"], "status", "PPid"))
    return [supervisor, *children(supervisor)]


def proc_field(pid: int, file: str, name: str) -> float:
    """Sizes are in KiB."""
    return float(Path(f"/proc/{pid}/{file}").read_text().partition(f"\n{name}:")[2].split()[0])


def cpu_seconds(pid: int) -> float:
    """Of its present threads, to the nanosecond."""
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def seconds(argv: Sequence[str | Path]) -> float:
    return timed(lambda: subprocess.run(argv, check=True, stdin=subprocess.DEVNULL))


def floor(tasks: int, threads: int, *command: str) -> float:
    """The seconds that a bare loop of vfork, exec and wait takes."""
    return seconds([BUILD / "bench/spawn_floor", str(tasks), str(threads), *command])


def bare_spawn() -> float:
    return floor(500, 1, "/bin/true") / 500


def in_turn(trials: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Each trial's figures. They take turns to go first, so that drift favours none."""
    names = list(trials)
    figures: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            figures[name].append(trials[name]())
    return figures


def median_ratio(
    numerators: Sequence[float], denominators: Sequence[float], digits: int = 2
) -> str:
    ratios = [a / b for a, b in zip(numerators, denominators, strict=True)]
    median = statistics.median(ratios)
    return f"{median:.{digits}f} (from {min(ratios):.{digits}f} to {max(ratios):.{digits}f})"
