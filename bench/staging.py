#!/usr/bin/env python3
"""Carries a large file to a task and back, beside short tasks. Reports memory and their delay."""

import argparse
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from measure import BUILD, PILOT, children, coordinator_pid, local_pilot, rows, seconds


def peak_mib(pid: int) -> float:
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return 0
    return max(
        (int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM")), default=0
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=int, default=2)
    size = parser.parse_args().gib << 30
    short = [PILOT, "run", "true"]
    with tempfile.TemporaryDirectory(dir=BUILD) as folder, local_pilot("--per-node", "2"):
        os.chdir(folder)
        subprocess.run(f"head -c {size} /dev/urandom >in; sync", shell=True, check=True)
        workers = [row["pid"] for row in rows("workers")]
        idle = statistics.median(seconds(short) for _ in range(50))
        big = subprocess.Popen(
            [PILOT, "run", "--stage-in", "in", "--stage-out", "out", "mv", "in", "out"]
        )
        beside: list[float] = []
        transfer = 0.0
        while big.poll() is None:
            beside.append(seconds(short))
            transfer = max(
                [transfer, *(peak_mib(pid) for worker in workers for pid in children(worker))]
            )
        subprocess.run(["cmp", "in", "out"], check=True)
        coordinator = peak_mib(coordinator_pid())
        os.chdir(BUILD)
    print(f"peaks: coordinator {coordinator:.0f} MiB, transfer client {transfer:.0f} MiB")
    print(
        f"a short task beside it: {statistics.median(beside) / idle:.1f} times its idle time,",
        end=" ",
    )
    print(f"{max(beside):.2f} s at worst, of {len(beside)}")


if __name__ == "__main__":
    main()
