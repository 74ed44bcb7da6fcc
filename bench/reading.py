#!/usr/bin/env python3
"""Prints what long listings and large files cost, and how long `status` waits beside them.

The pilots have really run only a few tasks. Their rows are multiplied in the journal while the
pilot is stopped, which takes seconds where running the tasks would take an hour.
"""

import argparse
import contextlib
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from measure import (
    PILOT,
    cpu_seconds,
    local_pilot,
    pilot,
    proc_field,
    timed,
)

MILLION = 1_000_000
# The journal packs the results of so many adjacent tasks together.
BUCKET = 64


def multiply(journal: sqlite3.Connection, table: str, where: str, copies: int, **new: str) -> None:
    """Copies some rows. The columns in `new` get expressions of `n`, the number of the copy."""
    columns = [row[1] for row in journal.execute(f"PRAGMA table_info({table})")]
    journal.execute(f"CREATE TEMP TABLE model AS SELECT * FROM {table} WHERE {where}")
    journal.execute(
        f"""WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies LIMIT ?)
            INSERT INTO {table} SELECT {", ".join(new.get(name, name) for name in columns)}
            FROM copies CROSS JOIN model""",
        [copies],
    )
    journal.execute("DROP TABLE model")


@contextlib.contextmanager
def stopped(directory: Path) -> Iterator[sqlite3.Connection]:
    pilot("stop", "--keep")
    with contextlib.closing(sqlite3.connect(directory / "journal.db")) as journal:
        journal.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        with journal:
            yield journal
        journal.execute("PRAGMA journal_mode = WAL")
    pilot("start", "--site", "local", "--wait")


def multiply_results(journal: sqlite3.Connection, copies: int, **new: str) -> None:
    """Copies all results of job 1, and numbers the copies' events without gaps."""
    (last,) = journal.execute("SELECT last FROM counters WHERE first = 0").fetchone()
    (each,) = journal.execute("SELECT sum(count) FROM successes").fetchone()
    so_far = "(SELECT sum(count) FROM model AS other WHERE other.sequence <= model.sequence)"
    sequence = f"{last} + (n - 1) * {each} + {so_far}"
    multiply(journal, "successes", "job = 1", copies, sequence=sequence, **new)
    journal.execute("UPDATE counters SET last = ? WHERE first = 0", [last + copies * each])


@contextlib.contextmanager
def one_job(tasks: int, with_output: bool) -> Iterator[Path]:
    copies = tasks // BUCKET - 1
    tasks = BUCKET * (copies + 1)
    with local_pilot() as directory:
        pilot("submit", "--hold", f"--array=1-{tasks}", "echo", "the energy is -76.026760")
        pilot("release", f"1.1-{BUCKET}")
        pilot("wait", f"1.1-{BUCKET}")
        with stopped(directory) as journal:
            multiply_results(journal, copies, bucket="n")
            if with_output:
                position = f"position + n * {BUCKET}"
                multiply(journal, "output", "job = 1", copies, sequence="NULL", position=position)
            journal.execute("DELETE FROM spans")
            journal.execute("DELETE FROM holds")
            journal.execute("UPDATE jobs SET waiting = 0, succeeded = ?", [tasks])
        yield directory


@contextlib.contextmanager
def one_task_jobs(jobs: int) -> Iterator[None]:
    """A tenth of them wait, since no node has such GPUs. The others have succeeded."""
    waiting = jobs // 10
    with local_pilot() as directory:
        pilot("run", "echo")
        pilot("submit", "--gpus=99", "./simulate")
        with stopped(directory) as journal:
            multiply_results(journal, jobs - waiting - 1, job="2 + n")
            for model, copies, last in ((1, jobs - waiting, 2), (2, waiting, jobs - waiting + 1)):
                job = f"{last} + n"
                multiply(journal, "jobs", f"id = {model}", copies - 1, id=job, token="NULL")
                for table in ("specs", "spans"):
                    multiply(journal, table, f"job = {model}", copies - 1, job=job)
            journal.execute("UPDATE counters SET last = ? WHERE first = 1", [jobs])
        yield


def cost_of(*arguments: object) -> tuple[float, float, float, float]:
    """The seconds of CPU of client and coordinator, the client's peak in MiB, and the other's."""
    # A child's peak starts at its parent's, so this process must not read a long list itself.
    coordinator = json.loads(pilot("status", 1, "--json"))["coordinator"]["pid"]
    Path(f"/proc/{coordinator}/clear_refs").write_text("5")
    cpu, memory = cpu_seconds(coordinator), proc_field(coordinator, "status", "VmHWM")
    client = subprocess.Popen([PILOT, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, client.returncode, usage = os.wait4(client.pid, 0)
    if client.returncode != 0:
        sys.exit(f"pilot {arguments[0]} has failed")
    growth = proc_field(coordinator, "status", "VmHWM") - memory
    own = usage.ru_utime + usage.ru_stime
    return own, cpu_seconds(coordinator) - cpu, usage.ru_maxrss / 1024, growth / 1024


def print_listings(rows: int, *commands: str) -> None:
    for command in commands:
        client, coordinator, peak, growth = cost_of(*command.split())
        scale = MILLION / rows
        print(
            f"  {command:18} {(client + coordinator) * scale:6.2f} s of CPU a million (target 2): "
            f"client {client * scale:.2f} s, {peak:.0f} MiB; "
            f"coordinator {coordinator * scale:.2f} s, {growth:+.0f} MiB"
        )


def tasks(rows: int) -> None:
    print(f"one job of {rows:,} tasks, each with a line of output")
    with one_job(rows, with_output=True):
        print_listings(rows, "tasks 1", "tasks 1 --json", "tasks 1 --csv", "events")
        print_listings(rows, "output 1", "output 1 --tag", "output 1 --json")


def jobs(rows: int) -> None:
    print(f"{rows:,} jobs of one task, of which a tenth wait")
    with one_task_jobs(rows):
        print_listings(rows, "status --json", "why all", "list", "tasks all", "output all")


def waits(rows: int) -> None:
    def status() -> float:
        return 1000 * timed(lambda: pilot("status"))

    print(f"status, beside a command for {10 * rows:,} tasks")
    with one_job(10 * rows, with_output=False) as directory:
        idle = statistics.median(status() for _ in range(20))
        for command in (["events"], ["report", "-o", str(directory / "page")], ["forget", "1"]):
            times: list[float] = []
            quiet = subprocess.DEVNULL
            with subprocess.Popen([PILOT, *command], stdout=quiet, stderr=quiet) as process:
                while not times or process.poll() is None:
                    times.append(status())
                    time.sleep(0.02)
            print(
                f"  {command[0]:7} at worst {max(times):.0f} ms of {len(times)} (target 100): "
                f"median {statistics.median(times):.0f}, idle {idle:.0f}"
            )


def lines(rows: int) -> None:
    print(f"a file of {3 * rows:,} lines")
    commands: dict[str, list[str]] = {"--file": [], "--each-line": ["./simulate", "{}"]}
    for option, command in commands.items():
        with local_pilot() as directory:
            with (directory / "lines").open("w") as file:
                file.writelines(f"./simulate --case {n} --fast\n" for n in range(3 * rows))
            pilot("submit", "--hold", "true")
            size = (directory / "lines").stat().st_size / 2**20
            client, coordinator, peak, growth = cost_of(
                "submit", "--hold", option, directory / "lines", *command
            )
            print(
                f"  {option:11} {size:.0f} MiB: client {peak / size:.1f} times that (target 3), "
                f"{client:.1f} s; coordinator {growth / size:.1f} times, {coordinator:.1f} s"
            )


def main() -> None:
    parts = {part.__name__: part for part in (tasks, jobs, waits, lines)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=MILLION, help="`waits` has ten times as many")
    parser.add_argument("--part", choices=parts, action="append", help="default: all")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["XDG_STATE_HOME"] = home  # `list` is to find no other pilot.
        for name in arguments.part or parts:
            parts[name](arguments.rows)


if __name__ == "__main__":
    main()
