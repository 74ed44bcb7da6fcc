#!/usr/bin/env python3
"""Lines of bash and scripts as tasks, beside xargs and GNU parallel."""

import argparse
import shutil
import statistics
from collections.abc import Callable
from pathlib import Path

from measure import CORES, PILOT, in_turn, local_pilot, median_ratio, seconds

Trials = dict[str, Callable[[], float]]


def peers_for(lines: Path, runner: str) -> Trials:
    trials: Trials = {
        "xargs": lambda: seconds(["sh", "-c", f"xargs -d '\\n' -P {CORES} -n 1 {runner} <{lines}"])
    }
    if shutil.which("parallel"):
        code = f"parallel --ungroup -j {CORES} {runner.removeprefix('bash -c')} <{lines}"
        trials["GNU parallel"] = lambda: seconds(["bash", "-c", code])
    return trials


def lines_of_bash(directory: Path, tasks: int) -> Trials:
    lines = directory / "lines"
    lines.write_text("".join(f"basename 'a/{n}' &>/dev/null\n" for n in range(tasks)))
    return peers_for(lines, "bash -c") | {"pilot": lambda: seconds([PILOT, "run", "--file", lines])}


def script(directory: Path, tasks: int) -> Trials:
    path, lines = directory / "job.sh", directory / "numbers"
    path.write_text('#!/bin/bash\nbasename "a/$1" >/dev/null\n')
    path.chmod(0o755)
    lines.write_text("".join(f"{n}\n" for n in range(tasks)))
    array = f"--array=1-{tasks}"

    def from_copies() -> float:
        path.touch()
        return seconds(["sh", "-c", f"{PILOT} wait $({PILOT} submit {array} {path} {{}})"])

    return peers_for(lines, str(path)) | {
        "pilot": lambda: seconds([PILOT, "run", array, path, "{}"]),
        "pilot, from copies": from_copies,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tasks", type=int, default=3000)
    options = parser.parse_args()
    with local_pilot("--per-node", CORES) as directory:
        for kind in (lines_of_bash, script):
            times = in_turn(kind(directory, options.tasks), options.rounds)
            for name, own in times.items():
                rate = options.tasks / statistics.median(own)
                ratio = median_ratio(times["xargs"], own)
                print(f"{kind.__name__:14} {name:20} {rate:6.0f} tasks/s, ratio {ratio}")


if __name__ == "__main__":
    main()
