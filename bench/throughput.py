#!/usr/bin/env python3
"""Prints the rate of an array of /bin/true, as a share of the spawn floor's."""

import argparse
import os
import statistics

from measure import BUILD, PILOT, in_turn, local_pilot, median_ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    cores = len(os.sched_getaffinity(0))

    commands = {
        "floor": [str(BUILD / "bench/spawn_floor"), str(options.tasks)],
        "pilot": [PILOT, "run", "--array", f"1-{options.tasks}", "/bin/true"],
        "xargs": ["sh", "-c", f"seq {options.tasks} | xargs -P {cores} -n 1 /bin/true"],
    }
    with local_pilot():
        times = in_turn(list(commands.values()), options.rounds)
    for name, own in zip(commands, times, strict=True):
        rate = options.tasks / statistics.median(own)
        print(f"{name}: {rate:6.0f} tasks/s, median ratio {median_ratio(times[0], own)}")


if __name__ == "__main__":
    main()
