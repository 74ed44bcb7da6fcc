#!/usr/bin/env python3
"""Stores one task's huge binary output, and prints what that costs in memory and in waiting."""

import argparse
import json
import statistics
import subprocess
from pathlib import Path

from measure import PILOT, local_pilot, seconds


def ask(*arguments: str) -> str:
    return subprocess.run([PILOT, *arguments], check=True, capture_output=True, text=True).stdout


def peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def checksum(code: str) -> bytes:
    return subprocess.run(f"{code} | cksum", shell=True, check=True, capture_output=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=3072)
    source = f"seq inf | tr '\\n0' '\\0\\377' | head -c {parser.parse_args().mib}M"
    status = ["sh", "-c", f"exec {PILOT} status >/dev/null"]

    with local_pilot():
        idle = statistics.median(seconds(status) for _ in range(20))
        writer = subprocess.Popen([PILOT, "wait", ask("submit", "sh", "-c", source).strip()])
        waits = []
        while writer.poll() is None:
            waits.append(seconds(status))
        if checksum(f"{PILOT} output last") != checksum(source):
            raise SystemExit("the stored output differs")
        workers = [json.loads(line) for line in ask("workers", "--json").splitlines()]
        peaks = {
            "coordinator": peak_mib(json.loads(ask("status", "--json"))["coordinator"]["pid"]),
            "agent": peak_mib(workers[0]["agent_pid"]),
            "worker": max(peak_mib(worker["pid"]) for worker in workers),
        }
    print("peak memory:", ", ".join(f"{name} {mib:.0f} MiB" for name, mib in peaks.items()))
    ratio = statistics.median(waits) / idle
    print(f"status: median {ratio:.1f} times that of an idle pilot; at worst {max(waits):.2f} s")


if __name__ == "__main__":
    main()
