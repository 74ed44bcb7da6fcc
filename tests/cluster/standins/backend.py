"""What the stand-ins for Torque, LSF and HTCondor share: job records, and Slurm to run them.

To install one, copy this folder where the job user can read it, and link each name in the
module's COMMANDS to the module from a bin directory. Each bin directory has a queue of its own.

A job is a directory of JSON files in the user's home, and a Slurm job that runs a supervisor.
The supervisor enforces the time limit. Every process that the scheduler would start is a task:
a Slurm step in which this file, run as a program, starts the process and relays signals to it.
"""

import contextlib
import ctypes
import itertools
import json
import os
import pwd
import signal
import subprocess
import sys
import time
import uuid
import zlib
from pathlib import Path

CPUS, MEMORY_MB, GPUS = 8, 8192, 4  # of each node; the GPUs are imaginary
NODE_TYPES = ("compute", "viz")
QUEUE_LIMITS = {"batch": None, "debug": 1800}
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
PYTHON = ("/usr/bin/python3", "-B")
POLL = 0.1
PR_SET_CHILD_SUBREAPER = 36

USER = pwd.getpwuid(os.getuid())
COMMAND = Path(sys.argv[0]).name
BIN = Path(sys.argv[0]).absolute().parent
STATE = Path(USER.pw_dir, ".standins", f"{zlib.crc32(bytes(BIN.resolve())):08x}")


class Unreachable(Exception):
    """Slurm did not answer, so the stand-in's server counts as down."""


def fail(message, status=1):
    print(message, file=sys.stderr)
    sys.exit(status % 256)


def unmodelled(what):
    fail(f"{COMMAND}: the stand-in does not model {what}", 99)


def environment():
    """The caller's variables, without those that Python adds or that belong to Slurm."""
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    pairs = (entry.split("=", 1) for entry in entries if "=" in entry)
    return {name: value for name, value in pairs if not name.startswith("SLURM")}


def test_variables():
    return {k: v for k, v in os.environ.items() if k == "TEST_MARK" or k.endswith("SAN_OPTIONS")}


def slurm(command, *arguments):
    done = subprocess.run(
        [f"/usr/bin/{command}", *arguments],
        env={"PATH": SYSTEM_PATH, **test_variables()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise Unreachable(done.stderr)
    return done.stdout.splitlines()


def node_types():
    return dict(line.split() for line in slurm("sinfo", "-hN", "-pbatch", "-o%N %f"))


def new_number():
    (STATE / "numbers").mkdir(parents=True, exist_ok=True)
    for number in itertools.count(101):
        with contextlib.suppress(FileExistsError):
            (STATE / "numbers" / str(number)).mkdir()
            return number


class Job:
    """Its files: spec, slurm (the id there), start, stop (a request), end, and the tasks'."""

    def __init__(self, directory):
        self.directory = Path(directory)
        self.id = self.directory.name
        self.spec = self.read("spec")
        self.state = None  # queued, held, running or ended; set by jobs()

    @classmethod
    def create(cls, scheduler, name, /, **spec):
        job = cls(STATE / scheduler / str(name))
        job.directory.mkdir(parents=True)
        job.spec = {**spec, "bin": str(BIN), "kept": test_variables(), "submitted": time.time()}
        job.write("spec", job.spec)
        return job

    def read(self, name):
        with contextlib.suppress(FileNotFoundError):
            return json.loads((self.directory / name).read_text())

    def write(self, name, value):
        draft = self.directory / f".{uuid.uuid4().hex}"
        draft.write_text(json.dumps(value))
        draft.replace(self.directory / name)

    def script(self, content):
        path = self.directory / "script"
        path.write_bytes(content)
        path.chmod(0o700)

    def submit(self, nodes, cpus, types, *, exclusive=False, hold=False):
        """Queue the job. One that no set of nodes can satisfy waits for ever."""
        options = ["--parsable", "--no-requeue", f"--job-name={self.id}", "--chdir=/"]
        options += [f"--output={self.directory}/supervisor.log"]
        if cpus <= CPUS and nodes <= sum(kind in types for kind in node_types().values()):
            options += [f"--nodes={nodes}", "--ntasks-per-node=1", f"--cpus-per-task={cpus}"]
            options += [f"--constraint={'|'.join(types)}"] + ["--exclusive"] * exclusive
        else:
            options += ["--begin=now+52weeks"]
        module = Path(sys.argv[0]).resolve()
        wrapper = self.directory / "supervisor"
        wrapper.write_text('#!/bin/sh\nexec "$@"\n')
        options += ["--hold"] * hold
        self.write("slurm", slurm("sbatch", *options, wrapper, *PYTHON, module, self.directory)[0])

    def stop(self):
        self.write("stop", True)
        if not self.read("start"):
            with contextlib.suppress(Unreachable):  # the supervisor also looks at the request
                slurm("scancel", "--quiet", "--state=PENDING", self.read("slurm"))

    @property
    def hosts(self):
        return self.read("start")["hosts"]

    @property
    def elapsed(self):
        return int(time.time() - self.read("start")["time"])

    @property
    def end(self):
        """Why it ended (exit, limit, stop or lost), and the first task's exit status."""
        return self.read("end") or {"why": "stop" if self.read("stop") else "lost", "status": 255}

    def variables(self):
        """What every task has, whatever the scheduler."""
        return {"PATH": f"{self.spec['bin']}:{SYSTEM_PATH}", **self.spec["kept"]}

    def signal(self, number, target="job"):
        with open(self.directory / f"{target}.signals", "ab") as signals:
            signals.write(bytes([number]))

    def begin(self):
        hosts = slurm("scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"])
        self.write("start", {"time": time.time(), "hosts": hosts, "id": os.environ["SLURM_JOB_ID"]})

    def supervise(self, awaited, expired, at_limit, at_stop):
        """Wait for the tasks, and say why they ended. Plans are (delay, signal) pairs."""
        signal.signal(signal.SIGTERM, lambda *_: self.write("stop", True))
        why, plan = "exit", []
        while any(task.step.poll() is None for task in awaited):
            now = time.time()
            if why != "stop" and self.read("stop"):
                why, plan = "stop", [(now + delay, number) for delay, number in at_stop]
            elif why == "exit" and expired():
                why, plan = "limit", [(now + delay, number) for delay, number in at_limit]
            while plan and plan[0][0] <= now:
                self.signal(plan.pop(0)[1])
            time.sleep(POLL)
        self.signal(signal.SIGKILL)
        time.sleep(2 * POLL)  # for the other tasks to get it before Slurm's gentler signal
        return {"why": why, "status": awaited[0].wait()}


def jobs(scheduler):
    known = [Job(path.parent) for path in STATE.glob(f"{scheduler}/*/slurm")]
    reasons = dict(line.split(" ", 1) for line in slurm("squeue", "--me", "-h", "-o%i %r"))
    for job in known:
        reason = reasons.get(job.read("slurm"))
        if reason is None or job.read("end"):
            job.state = "ended"
        elif job.read("start"):
            job.state = "running"
        else:
            job.state = "held" if reason.startswith("JobHeld") else "queued"
    return sorted(known, key=lambda job: job.spec["submitted"])


def enclosing(scheduler, name):
    """The running job that a launcher's environment names, if there is one."""
    job = Job(STATE / scheduler / name)
    return job if name and job.read("start") and not job.read("end") else None


class Task:
    """A process on one of the job's hosts. Without `out` and `err` it shares the caller's."""

    def __init__(self, job, host, argv, env, cwd, *, out=None, err=None, stdin=False, alone=False):
        self.job, self.name = job, f"task-{uuid.uuid4().hex}"
        spec = {"argv": argv, "env": env, "cwd": cwd, "out": out, "err": err, "alone": alone}
        job.write(self.name, spec)
        options = ["--quiet", "--overlap", "--unbuffered", "--mpi=none", "--chdir=/", "-N1", "-n1"]
        options += [f"--jobid={job.read('start')['id']}", f"--nodelist={host}"]
        self.step = subprocess.Popen(
            ["/usr/bin/srun", *options, *PYTHON, __file__, job.directory, self.name],
            env={"PATH": SYSTEM_PATH, **job.spec["kept"]},
            stdin=None if stdin else subprocess.DEVNULL,
            start_new_session=True,  # out of reach of the signals meant for the job
        )

    def wait(self):
        self.step.wait()
        status = self.job.read(f"{self.name}.status")
        return 255 if status is None else status


def relay_signals(tasks, status):
    """Make a launcher pass a signal to its tasks, then exit."""

    def relay(number, _):
        for task in tasks:
            task.job.signal(number, task.name)
        os._exit(status)

    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, relay)


def descendants():
    """(pid, session) of everything below this process."""
    children = {}
    for stat in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            _, parent, _, session = (stat / "stat").read_text().rpartition(")")[2].split()[:4]
            children.setdefault(int(parent), []).append((int(stat.name), int(session)))
    found = children.get(os.getpid(), [])
    for pid, _ in found:
        found += children.get(pid, [])
    return found


def send(number, pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def shepherd(job, name):
    """Run a task. Signals go to its whole session, or with `alone` to its first process."""
    spec = job.read(name)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: None)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    try:
        for descriptor, path in ((1, spec["out"]), (2, spec["err"])):
            if path:
                os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666), descriptor)
        child = subprocess.Popen(
            spec["argv"], env=spec["env"], cwd=spec["cwd"], start_new_session=True
        )
    except OSError as error:
        print(error, file=sys.stderr)
        job.write("unstarted", f"'{error.filename}': (errno={error.errno}: '{error.strerror}')")
        return 127
    delivered = {"job": 0, name: 0}
    while True:
        for source, count in delivered.items():
            path = job.directory / f"{source}.signals"
            for number in path.read_bytes()[count:] if path.exists() else b"":
                delivered[source] += 1
                session = [pid for pid, leader in descendants() if leader == child.pid]
                send(number, [child.pid] if spec["alone"] else session)
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child.pid:
            send(signal.SIGKILL, [pid for pid, _ in descendants()])
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
        if not pid:
            time.sleep(POLL)


def main(commands, run, down):
    """Be the command we were called as. Slurm calls the module by its own name to run a job."""
    if COMMAND in commands:
        try:
            sys.exit((commands[COMMAND](sys.argv[1:]) or 0) % 256)
        except Unreachable as error:
            fail(f"{down[0]}\n(Slurm: {str(error).strip()})", down[1])
    if "SLURM_JOB_ID" not in os.environ:
        fail(f"call this through a link named one of: {' '.join(commands)}")
    job = Job(sys.argv[1])
    if not job.read("stop"):
        job.begin()
        job.write("end", run(job))


if __name__ == "__main__":
    owner = Job(sys.argv[1])
    owner.write(f"{sys.argv[2]}.status", shepherd(owner, sys.argv[2]))
