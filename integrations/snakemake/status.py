#!/usr/bin/env python3
"""Prints what Snakemake calls the state of the job whose id is the argument."""

import json
import subprocess
import sys

WORDS = {"waiting": "running", "running": "running", "succeeded": "success"}


def main() -> None:
    reply = subprocess.run(["pilot", "status", "--json", sys.argv[1]], capture_output=True)
    if reply.returncode != 0:  # most troubles say nothing about the job
        sys.stderr.buffer.write(reply.stderr)
        print("failed" if reply.stderr.startswith(b"pilot: there is no ") else "running")
        return
    status = json.loads(reply.stdout)
    word = WORDS.get(status["jobs"][0]["state"], "failed")
    has_block = any(block["state"] not in ("ended", "failed") for block in status["blocks"])
    may_get_block = any(site["state"] == "active" for site in status["sites"])
    if word == "running" and not (has_block or may_get_block):
        print(f"job {sys.argv[1]} has no block to run on; `pilot start` adds one", file=sys.stderr)
    print(word)


if __name__ == "__main__":
    main()
