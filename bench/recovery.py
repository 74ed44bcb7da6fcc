#!/usr/bin/env python3
"""What a restart, a retry, a barrier and a large `forget` cost, beside ordinary running."""

import argparse
import statistics
import subprocess

from measure import PILOT, coordinator_pid, local_pilot, pilot, proc_field, timed

from pilotjob import Client


def peak_mib() -> float:
    return proc_field(coordinator_pid(), "status", "VmHWM") / 1024


def restart(jobs: int) -> None:
    with local_pilot(), Client() as client:
        for _ in range(jobs):
            stored = client.submit_soon(["true"], gpus=64)
        stored.result()
        client.close()
        running = peak_mib()
        for _ in range(200):
            pilot("submit", "--after", f"1-{jobs}", "true")
        print(f"200 jobs after all of {jobs}: {peak_mib() / running:.2f} of the memory before")
        pilot("stop", "--keep")
        pilot("resume")
        print(f"restart: {peak_mib() / running:.2f} of the running coordinator's {running:.0f} MiB")


def retry(tasks: int) -> None:
    with local_pilot():
        subprocess.run([PILOT, "run", "--array", f"1-{tasks}", "false"], capture_output=True)
        running = peak_mib()
        pilot("retry", 1)
        print(f"retry of {tasks} tasks: {peak_mib() / running:.2f} of {running:.0f} MiB")


def forget(tasks: int) -> None:
    with local_pilot():
        pilot(
            "wait",
            pilot("submit", "--array", f"1-{tasks}", "head", "-c", 16000, "/dev/zero").strip(),
        )
        usual = statistics.median(timed(lambda: pilot("status")) for _ in range(11))
        with subprocess.Popen([PILOT, "forget", "1"], stderr=subprocess.DEVNULL) as deletion:
            meanwhile = [timed(lambda: pilot("status"))]
            while deletion.poll() is None:
                meanwhile.append(timed(lambda: pilot("status")))
        print(
            f"forget of {tasks * 16000 / 1e9:.1f} GB: {sum(meanwhile):.1f} s; status meanwhile "
            f"takes {max(meanwhile):.2f} s at worst, {max(meanwhile) / usual:.0f} times the usual"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=64_000)
    tasks = parser.parse_args().tasks
    restart(tasks // 4)
    retry(tasks)
    forget(tasks)


if __name__ == "__main__":
    main()
