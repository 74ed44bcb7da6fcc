#!/usr/bin/env python3
"""Prints the memory of a node and of waiting work, and what an idle pilot spends."""

import time

from measure import coordinator_pid, cpu_seconds, local_pilot, node_processes, pilot, proc_field

from pilotjob import Client

IDLE_SECONDS = 10


def resident_bytes(pid: int) -> float:
    return proc_field(pid, "status", "RssAnon") * 1024


def main() -> None:
    with local_pilot("--per-node", 128) as directory:
        pilot("run", "--array=1-2000", "sleep", "0.1")
        node, coordinator = node_processes(), coordinator_pid()
        shared = sum(proc_field(pid, "smaps_rollup", "Pss") for pid in node) / 1024
        print(f"a node with 128 workers: {shared:.1f} MiB")

        before = sum(map(cpu_seconds, [coordinator, *node]))
        time.sleep(IDLE_SECONDS)
        spent = sum(map(cpu_seconds, [coordinator, *node])) - before
        print(f"idle, coordinator and node: {100 * spent / IDLE_SECONDS:.3f}% of a core")

        # No node has such a GPU, so these wait.
        text = "".join(f"./simulate --case {number}\n" for number in range(1_000_000))
        (directory / "lines").write_text(text)
        before = resident_bytes(coordinator)
        pilot("submit", "--gpus=99", "--file", directory / "lines")
        each = (resident_bytes(coordinator) - before - len(text)) / 1_000_000
        print(f"a million waiting lines: {each:.0f} bytes each, beyond their text")

    with local_pilot(), Client() as client:
        coordinator = coordinator_pid()
        before = resident_bytes(coordinator)
        for _ in range(100):
            jobs = [client.submit_soon(["./simulate", str(n)], gpus=99) for n in range(1000)]
            jobs[-1].result()
        each = (resident_bytes(coordinator) - before) / 100_000
        print(f"100,000 waiting jobs: {each:.0f} bytes each")


if __name__ == "__main__":
    main()
