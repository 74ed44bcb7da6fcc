#!/usr/bin/env python3
"""Compares pilot with an srun for each task. Run it inside a Slurm job of several nodes."""

import json
import os
import subprocess
import sys

from measure import PILOT, in_turn, median_ratio, pilot, seconds, state_directory

TASKS = 300


def steps_so_far() -> int:
    """Slurm numbers a job's steps from 0, and this one is not counted."""
    return int(
        subprocess.check_output(["srun", "--overlap", "-N1", "-n1", "printenv", "SLURM_STEP_ID"])
    )


def with_pilot() -> float:
    with state_directory():
        pilot("start", "--wait")
        workers = [json.loads(row) for row in pilot("workers", "--json").splitlines()]
        assert len({worker["node"] for worker in workers}) == int(os.environ["SLURM_NNODES"])
        return seconds([PILOT, "run", f"--array=1-{TASKS}", "/bin/true"])


def with_srun() -> float:
    at_once = os.environ["SLURM_NTASKS"]
    return seconds(
        [
            "sh",
            "-c",
            f"seq {TASKS} | xargs -P {at_once} -n 1 srun --quiet --exact -N1 -n1 /bin/true",
        ]
    )


def main() -> None:
    if "SLURM_NTASKS" not in os.environ:
        sys.exit("run it inside a job, as in: salloc -N 2 -n 4 bench/steps.py")
    for name, trial in (("pilot", with_pilot), ("srun", with_srun)):
        before = steps_so_far()
        trial()
        print(f"{name}: {steps_so_far() - before - 1} steps for {TASKS} tasks")
    times = in_turn({"pilot": with_pilot, "srun": with_srun}, 3)
    print(f"srun takes {median_ratio(times['srun'], times['pilot'], 0)} times as long")


if __name__ == "__main__":
    main()
