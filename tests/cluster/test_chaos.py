"""Random kills and cuts, with a ledger. PILOT_CHAOS=TASKS,FAULTS makes it longer."""

import collections
import contextlib
import os
import random
import signal

from harness import PATIENCE, lines_of, parent_of, until

TASKS, FAULTS = map(int, os.environ.get("PILOT_CHAOS", "3000,7").split(","))
# A second live attempt cannot get the lock, and fails.
TASK = """
exec 9>locks/$PILOT_TASK; flock -n 9 || exit
echo $PILOT_TASK >>ledger; echo $PILOT_TASK
"""


class Chaos:
    def __init__(self, cluster, user):
        self.cluster = cluster
        self.user = user
        self.dice = random.Random(4)
        self.cut_off = None

    def add_block(self):
        self.user("start", "--site", "slurm", "--nodes", 2, "--per-node", 2, "--lease", "5s")

    def top_up(self):
        """Keeps two blocks."""
        live = [
            block
            for block in self.user.status()["blocks"]
            if block["state"] in ("queued", "running")
        ]
        for _ in range(2 - len(live)):
            self.add_block()

    def victim(self):
        return self.dice.choice(until(lambda: self.top_up() or self.user.rows("workers")))

    def kill(self, *pids):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def kill_coordinator(self):
        self.kill(self.user.status()["coordinator"]["pid"])

    def kill_worker(self):
        self.kill(self.victim()["pid"])

    def kill_agent(self):
        self.kill(self.victim()["agent_pid"])

    def kill_node(self):
        worker = self.victim()
        with contextlib.suppress(OSError):
            self.kill(parent_of(worker["agent_pid"]), worker["agent_pid"])

    def cancel_block(self):
        block = self.victim()["block"]
        self.user.execute("scancel", self.user.status()["blocks"][block - 1]["scheduler_id"])

    def cut_node(self):
        """It is healed two faults later, or every other time once it has been given up."""
        self.heal()
        self.cut_off = self.victim()["node"]
        self.cluster.control("cut", self.cut_off)

    def heal(self, is_late=False):
        if self.cut_off:
            until(
                lambda: (
                    not is_late
                    or all(row["node"] != self.cut_off for row in self.user.rows("workers"))
                )
            )
            self.cluster.control("heal", self.cut_off)
            self.cut_off = None

    def resume(self):
        self.user.kill_coordinator()
        self.user("resume")


def test_every_task_ends_once_whatever_happens(cluster, user):
    user.execute("mkdir", "locks")
    chaos = Chaos(cluster, user)
    chaos.add_block()
    job = user.submit_sh(TASK, "--array", f"1-{TASKS}")
    kinds = [chaos.cut_node, chaos.kill_coordinator, chaos.kill_worker, chaos.kill_agent]
    kinds += [chaos.resume, chaos.kill_node, chaos.cancel_block]

    def has_reached(count):
        chaos.top_up()
        return user.status()["jobs"][0]["tasks"]["succeeded"] >= count

    try:
        for number in range(FAULTS):
            until(lambda number=number: has_reached(TASKS * 0.8 * number / FAULTS))
            if number % len(kinds) == 2:
                chaos.heal(is_late=number // len(kinds) % 2 == 1)
            kinds[number % len(kinds)]()
    finally:
        chaos.heal()
    for step in range(80, 101):
        until(lambda step=step: has_reached(TASKS * step // 100))

    user("wait", job, "--timeout", f"{PATIENCE}s")
    assert user("output", job).stdout.split() == list(map(str, range(1, TASKS + 1)))
    runs = collections.Counter(lines_of(user.home / "ledger"))
    assert len(runs) == TASKS
    print(f"{FAULTS} faults, {sum(runs.values()) - TASKS} tasks run again")
