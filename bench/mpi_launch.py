#!/usr/bin/env python3
"""Prints what starting two ranks costs, as a share of what the MPI's own launcher takes."""

import argparse
import os
import statistics
import subprocess
from pathlib import Path

from measure import (
    BUILD,
    PILOT,
    in_turn,
    local_pilot,
    median_ratio,
    node_processes,
    proc_field,
    seconds,
)

SERIES = 50


def compile_with(compiler: str) -> str:
    program = BUILD / f"bench/mpi_init{Path(compiler).suffix}"
    subprocess.run([compiler, Path(__file__).with_name("mpi_init.c"), "-o", program], check=True)
    return str(program)


def compare(title: str, ours: list[str], theirs: list[str], rounds: int, subjobs: int = 1) -> None:
    trials = {"own": lambda: seconds([PILOT, *ours]) / subjobs, "theirs": lambda: seconds(theirs)}
    own, reference = in_turn(trials, rounds).values()
    times = (
        f"{statistics.median(own) * 1000:.1f} ms against {statistics.median(reference) * 1000:.1f}"
    )
    print(f"{title}: {times}, median ratio {median_ratio(own, reference, digits=3)}")


def footprint() -> str:
    """Of the supervisor, the agent, the workers and the PMIx server together."""
    kib = sum(proc_field(pid, "smaps_rollup", "Pss") for pid in node_processes())
    descriptors = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in node_processes())
    ask = [PILOT, "run", "-n", "1", "sh", "-c", 'find "${PILOT_HOSTFILE%/*/*}" | wc -l']
    files = int(subprocess.run(ask, check=True, capture_output=True).stdout)
    return f"{kib / 1024:.1f} MiB, {descriptors} descriptors, {files} scratch entries"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument(
        "--soak", type=int, metavar="N", help="instead, watch the node over N subjobs"
    )
    options = parser.parse_args()
    os.environ |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    open_mpi = compile_with("mpicc.openmpi")
    mpich = compile_with("mpicc.mpich")
    mpirun = ["mpirun.openmpi", "-n", "2"]

    with local_pilot("--per-node", "2"):
        subprocess.run([PILOT, "run", "-n", "2", open_mpi], check=True)
        if options.soak:
            quick = ["--env", "OMPI_MCA_mtl=^psm,psm2,ofi"]  # these sleep as they load
            step = options.soak // 8
            for done in range(step, options.soak + 1, step):
                subprocess.run(
                    [PILOT, "run", "-n", "2", "--array", f"1-{step}", *quick, open_mpi], check=True
                )
                print(f"after {done} subjobs: {footprint()}", flush=True)
            return
        series = ["run", "-n", "2", "--array", f"1-{SERIES}", "/bin/true"]
        compare(
            "/bin/true, each of a series", series, [*mpirun, "/bin/true"], options.rounds, SERIES
        )
        for title, program, launcher in [
            ("/bin/true, whole command", "/bin/true", mpirun),
            ("Open MPI, whole command", open_mpi, mpirun),
            ("MPICH, whole command", mpich, ["mpiexec.hydra", "-n", "2"]),
        ]:
            compare(title, ["mpiexec", "-n", "2", program], [*launcher, program], options.rounds)


if __name__ == "__main__":
    main()
