#!/usr/bin/env python3
"""One real coordinator, with the simulated agents of bench/swarm.cpp."""

import argparse
import bisect
import contextlib
import os
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import (
    BUILD,
    bare_spawn,
    coordinator_pid,
    cpu_seconds,
    pilot,
    proc_field,
    rows,
    state_directory,
    timed,
)

WORKERS = 128
MILLION = 1_000_000


@contextlib.contextmanager
def swarm(
    agents: int, task_seconds: float, fence_bytes: int = 0, spread: float = 0
) -> Iterator[Callable[[], str]]:
    """Gives what waits for the swarm's next word."""
    with state_directory() as directory:
        pilot("access", directory / "door", "--listen", "127.0.0.1")
        argv = [
            BUILD / "bench/swarm",
            directory / "door",
            agents,
            WORKERS,
            task_seconds,
            spread,
            fence_bytes,
        ]
        with subprocess.Popen(list(map(str, argv)), stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout is not None
            try:
                process.stdout.readline()
                yield process.stdout.readline
                pilot("stop", "--cancel")
                print("  tasks per report, and per grant:", process.stdout.read().splitlines()[-1])
            finally:
                process.kill()


def follow(job: str, until: Callable[[int, int], bool]) -> list[tuple[float, int, float]]:
    """Samples of the time, the tasks that are done, and how long `status` took."""
    samples: list[tuple[float, int, float]] = []
    while True:
        start = time.perf_counter()
        counts = rows("status", job)[0]["jobs"][0]["tasks"]
        now = time.perf_counter()
        samples.append((now, counts["succeeded"], now - start))
        if until(counts["succeeded"], counts["waiting"] + counts["running"]):
            return samples
        time.sleep(0.2)


def describe_status(samples: list[tuple[float, int, float]]) -> str:
    times = sorted(sample[2] * 1000 for sample in samples)
    return (
        f"status: median {statistics.median(times):.0f} ms, "
        f"99% within {times[len(times) * 99 // 100]:.0f}, worst {times[-1]:.0f}, of {len(times)}"
    )


def resident_mib(pid: int) -> float:
    return proc_field(pid, "status", "RssAnon") / 1024


def cpu() -> None:
    for task_seconds, spread in ((0.001, 0), (0.1, 0), (0.1, 0.5)):
        with swarm(100, task_seconds, spread=spread):
            pid, spawn = coordinator_pid(), bare_spawn()
            before = cpu_seconds(pid)
            taken = timed(
                lambda: pilot("wait", pilot("submit", f"--array=1-{MILLION}", "x").strip())
            )
            cost = (cpu_seconds(pid) - before) / MILLION
            print(
                f"tasks of {task_seconds} s, give or take {spread:.0%}, on 100 agents: "
                f"{MILLION / taken:.0f}/s, {cost * 1e6:.1f} us each, "
                f"1/{spawn / cost:.0f} of a spawn"
            )


def requests() -> None:
    tasks = MILLION // 4
    with swarm(100, 0.001):
        pid = coordinator_pid()

        def cost(*options: str) -> float:
            before = cpu_seconds(pid)
            pilot("wait", pilot("submit", f"--array=1-{tasks}", *options, "x").strip())
            return (cpu_seconds(pid) - before) / tasks

        plain = statistics.median(cost() for _ in range(3))
        print(f"a plain task: {plain * 1e6:.1f} us")
        for option in ("--memory=1M", "--gpus=0.0625", "--resource=scratch=1", "--cores=2"):
            print(f"{option}: {cost(option) / plain:.2f} times that")
        for number in range(5000):
            pilot("submit", "--gpus=9", f"--memory={number + 1}K", "x")
        print(f"beside 5,000 different requests that cannot start: {cost() / plain:.2f} times that")


def marathon() -> None:
    with swarm(1000, 0.001) as next_word:
        pid = coordinator_pid()
        for size in (10, 10 * MILLION):
            before = resident_mib(pid)
            taken = timed(lambda: pilot("submit", f"--array=1-{size}", "--gpus=9", "x"))  # noqa: B023
            print(
                f"submitting {size}: {taken * 1000:.0f} ms, {resident_mib(pid) - before:+.1f} MiB"
            )
        pilot("cancel", "all")

        job = pilot("submit", f"--array=1-{10 * MILLION}", "x").strip()
        samples = follow(job, lambda done, _: done >= 2 * MILLION)
        early = resident_mib(pid)
        samples += follow(job, lambda _, left: left == 0)
        marks = [
            samples[bisect.bisect_left(samples, count * MILLION, key=lambda sample: sample[1])]
            for count in (0, 1, 1, 2, 9, 10)
        ]
        first, second, last = (
            (b[1] - a[1]) / (b[0] - a[0]) for a, b in zip(marks[::2], marks[1::2], strict=True)
        )
        print(
            f"last million {last:.0f}/s: {last / first:.2f} of the first, "
            f"{last / second:.2f} of the second"
        )
        print(describe_status(samples))
        print(f"memory: {early:.0f} MiB after 2 million, {resident_mib(pid):.0f} after 10")

        page = Path(os.environ["PILOT_DIR"]) / "report.html"
        taken = timed(lambda: pilot("report", "-o", page))
        print(f"report: {taken:.1f} s, {page.stat().st_size / 1000:.0f} kB")

        lines = Path(os.environ["PILOT_DIR"]) / "lines"
        lines.write_text("".join(f"./simulate --case {number}\n" for number in range(MILLION)))
        pilot("submit", "--gpus=9", "--file", lines)
        os.kill(pid, signal.SIGKILL)
        start = time.perf_counter()
        while (rows("status", job)[0]["coordinator"] or {}).get("pid") in (None, pid):
            time.sleep(0.05)
        print(f"restart with a million waiting: {time.perf_counter() - start:.1f} s", end=", ")
        next_word()
        print(f"all agents back after {time.perf_counter() - start:.1f} s")


def fence() -> None:
    """The subjob takes one worker of each node, and brings as much data as 128 ranks might."""
    with swarm(1000, 5, fence_bytes=WORKERS * 32) as next_word:
        pilot("submit", "-n", 1000, "--ranks-per-node", 1, "x")
        start = time.perf_counter()
        delays = []
        while rows("status", 1)[0]["jobs"][0]["state"] != "succeeded":
            submitted = time.perf_counter()
            job = pilot("submit", "x").strip()
            while rows("status", job)[0]["jobs"][0]["state"] == "waiting":
                pass
            delays.append((time.perf_counter() - submitted) * 1000)
            time.sleep(0.2)
        next_word()
        print(
            f"a fence over 1,000 nodes: {time.perf_counter() - start:.1f} s; meanwhile "
            f"{len(delays)} tasks started after {statistics.median(delays):.0f} ms, "
            f"{max(delays):.0f} at worst"
        )


def main() -> None:
    parts = {part.__name__: part for part in (cpu, requests, marathon, fence)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()


if __name__ == "__main__":
    main()
