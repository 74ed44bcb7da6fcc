#!/usr/bin/env python3
"""Prints what a Python function that does nothing costs, beside Parsl and Dask."""

import argparse
import functools
import statistics

import peers
from measure import CORES, in_turn, median_ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    for mode, counts in [("together", (50_000, 5000, 5000)), ("alone", (1000, 200, 200))]:
        trials = {
            peer: functools.partial(peers.trial, peer, CORES, count, mode)
            for peer, count in zip(("pilotjob", "Parsl", "Dask"), counts, strict=True)
        }
        times = in_turn(trials, rounds)
        for peer, own in times.items():
            each = statistics.median(own)
            ratio = median_ratio(own, times["pilotjob"], 1)
            print(f"{mode}, {peer}: {1 / each:.0f}/s, {each * 1e3:.2f} ms, {ratio} times ours")


if __name__ == "__main__":
    main()
