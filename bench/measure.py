"""What the benchmarks share: a pilot to measure, and timing against a reference."""

import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"
PILOT = str(BUILD / "pilot")


@contextlib.contextmanager
def local_pilot(*options: str) -> Iterator[None]:
    """Its journal lies beside the build, and so on a real disk."""
    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        os.environ["PILOT_DIR"] = directory
        subprocess.run([PILOT, "start", "--site", "local", "--wait", *options], check=True)
        try:
            yield
        finally:
            subprocess.run([PILOT, "stop", "--cancel"], check=True)


def seconds(argv: Sequence[str]) -> float:
    start = time.perf_counter()
    subprocess.run(argv, check=True, stdin=subprocess.DEVNULL)
    return time.perf_counter() - start


def in_turn(commands: Sequence[Sequence[str]], rounds: int) -> list[list[float]]:
    """Each command's times. They take turns to go first, so that drift favours none."""
    times: list[list[float]] = [[] for _ in commands]
    for turn in range(rounds):
        for step in range(len(commands)):
            index = (turn + step) % len(commands)
            times[index].append(seconds(commands[index]))
    return times


def median_ratio(
    numerators: Sequence[float], denominators: Sequence[float], digits: int = 2
) -> str:
    ratios = [a / b for a, b in zip(numerators, denominators, strict=True)]
    median = statistics.median(ratios)
    return f"{median:.{digits}f} (from {min(ratios):.{digits}f} to {max(ratios):.{digits}f})"
