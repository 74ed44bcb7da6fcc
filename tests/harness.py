"""Drives the real program, as a user would."""

import contextlib
import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("PILOT_BINARY", ROOT / "build/pilot")).resolve()
# Bounds a test that has gone wrong. No test waits for it.
PATIENCE = int(os.environ.get("PILOT_TEST_PATIENCE", 90))
REFUSED = 125
# It also has numpy, joblib, mpmath and scikit-learn.
NEWEST_PYTHON = ROOT / "build/scikit-learn/bin/python"

needs_newest = pytest.mark.skipif(not NEWEST_PYTHON.exists(), reason="scripts/test installs it")


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def with_toolchain():
    """The variables by which a test finds the compiler and CMake that built the program."""
    return {name: os.environ[name] for name in ("PATH", "CXX") if name in os.environ}


def until(condition):
    """Waits for the condition to give something true, and returns that."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def is_alive(pid):
    try:
        stat = Path(f"/proc/{pid}/stat").read_bytes()
    except OSError:
        return False
    return stat.rpartition(b")")[2].split()[0] not in (b"Z", b"X")


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def gate(name="go"):
    """Shell code that waits until the test creates the file."""
    return f"until [ -e {name} ]; do sleep 0.02; done"


class Pilot:
    """One user's view: a home directory, an environment, and the program."""

    def __init__(self, home, prefix=(), binary=BINARY):
        self.home = home
        self.dir = home / ".local/state/pilot/default"
        self.prefix = list(prefix)
        self.binary = binary
        self.children = []
        # Every process that descends from ours inherits this, so none can be left unnoticed.
        self.mark = uuid.uuid4().hex
        self.env = {name: value for name, value in os.environ.items() if "SAN_OPTIONS" in name} | {
            "HOME": str(home),
            "PATH": f"{home}/bin:{binary.parent}:/usr/bin:/bin:/usr/sbin",
            "TEST_MARK": self.mark,
        }

    def spawn(self, *argv, env=None, **options):
        variables = [f"{name}={value}" for name, value in (self.env | (env or {})).items()]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [*self.prefix, "env", "-i", *variables, *map(str, argv)],
            **{"cwd": self.home, "text": True} | pipes | options,
        )
        self.children.append(process)
        return process

    def background(self, *arguments, **options):
        return self.spawn(self.binary, *arguments, **options)

    def execute(self, *argv, status=0, input=None, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.spawn(*argv, **options)
        out, err = process.communicate(input, timeout=PATIENCE)
        assert status in (None, process.returncode), f"status {process.returncode}: {err}"
        return subprocess.CompletedProcess(argv, process.returncode, out, err)

    def __call__(self, *arguments, **options):
        return self.execute(self.binary, *arguments, **options)

    def refusal(self, *arguments, **options):
        """The one message of a command that must be refused."""
        result = self(*arguments, status=REFUSED, **options)
        assert result.stdout == ""
        assert result.stderr.startswith("pilot: ")
        assert result.stderr.count("\npilot: ") == 0
        return result.stderr

    def rows(self, *arguments):
        return [json.loads(line) for line in self(*arguments, "--json").stdout.splitlines()]

    def status(self):
        return self.rows("status")[0]

    def task(self, selector):
        [row] = self.rows("tasks", selector)
        return row

    def submit(self, *arguments, **options):
        return int(self("submit", *arguments, **options).stdout)

    def submit_sh(self, code, *options):
        return self.submit(*options, "--", "sh", "-c", code)

    def running(self, count=1):
        """The rows of `ps`, once there are so many."""
        return until(lambda: len(rows := self.rows("ps")) == count and rows)

    def preload(self, source, *flags):
        """Has all that is started from now on use these C functions in place of the library's."""
        need("cc")
        library = self.home / "preloaded.so"
        self.execute(
            "cc", "-w", "-shared", "-fPIC", *flags, "-xc", "-", "-o", library, input=source
        )
        self.env["LD_PRELOAD"] = library
        self.env["ASAN_OPTIONS"] = self.env.get("ASAN_OPTIONS", "") + " verify_asan_link_order=0"

    def log(self):
        return (self.dir / "coordinator.log").read_text()

    def kill_coordinator(self):
        """And its watchdog, so that it stays dead."""
        pid = self.status()["coordinator"]["pid"]
        for victim in (parent_of(pid), pid):
            os.kill(victim, signal.SIGKILL)
            until(lambda victim=victim: not is_alive(victim))

    def processes(self):
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if self.mark.encode() in (entry / "environ").read_bytes():
                    found.append(int(entry.name))
        return found

    def close(self):
        """Stops the pilot, and fails if that leaves any process behind."""
        try:
            self("stop", "--cancel")
            until(lambda: not self.processes())
        finally:
            for pid in self.processes():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            for child in self.children:
                with child:
                    child.kill()


class Terminal:
    """A command in a tmux of its own, of 80 columns by 24."""

    def __init__(self, pilot, command):
        need("tmux")
        self.tmux = functools.partial(
            pilot.execute, "tmux", "-u", "-f", "/dev/null", "-S", "tmux", env={"LANG": "C.UTF-8"}
        )
        self.tmux("new-session", "-d", "-x", 80, "-y", 24, command)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.tmux("kill-server")

    def type(self, text):
        self.tmux("send-keys", "-l", text)

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options).stdout


def output_of(pilot, code, python=sys.executable):
    """Runs a program that uses pilotjob as its main script, and returns the lines it prints."""
    result = pilot.execute(python, "-c", code, env={"PYTHONPATH": ROOT / "python"})
    return result.stdout.splitlines()
