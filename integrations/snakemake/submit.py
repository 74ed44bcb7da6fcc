#!/usr/bin/env python3
"""Submits the job script that is the last argument, and prints the job's id."""

import json
import math
import os
import sys
from pathlib import Path
from typing import Any

MARK = "# properties = "


def options_for(job: dict[str, Any]) -> list[str]:
    def amount(resource: str) -> int:
        value = job.get("resources", {}).get(resource, 0)
        return 0 if value == "<TBD>" else math.ceil(float(value))

    name = job.get("rule") or job.get("groupid")
    ranks = amount("tasks")
    memory = amount("mem_mib") or amount("mem_mb")
    gpus, odd_gpus = divmod(amount("gpus") or amount("gpu"), max(ranks, 1))
    if odd_gpus:
        sys.exit(
            f"pilot: rule {name} has {ranks} tasks, and its GPUs cannot be shared out among them; "
            f"they are counted for the whole job, so ask for a multiple of {ranks}"
        )
    options = {
        "--name": name,
        "--cores": amount("cpus_per_task") or (0 if ranks else job.get("threads")),
        "--memory": memory and f"{math.ceil(memory / max(ranks, 1))}M",
        "--gpus": gpus,
        "--time": amount("runtime") and f"{amount('runtime')}m",
        "--ranks": ranks,
    }
    words = [f"{option}={value}" for option, value in options.items() if value]
    return words + ["--launcher"] * bool(ranks)


def main() -> None:
    script = Path(sys.argv[-1]).absolute()
    line = next(line for line in script.read_text().splitlines() if line.startswith(MARK))
    os.execvp(
        "pilot", ["pilot", "submit", *options_for(json.loads(line[len(MARK) :])), "--", str(script)]
    )


if __name__ == "__main__":
    main()
