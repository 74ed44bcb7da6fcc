#!/usr/bin/python3 -B
"""A stand-in for LSF 10.1, with queues `normal`, `batch` and `debug`: see backend.py.

The node types are Boolean resources. LSF is closed source, so some of this is assumed: the
wording of most errors, that #BSUB lines count only before the first command, that blaunch
-no-shell keeps each argument whole, and that blaunch outlives a task that fails.
"""

import fnmatch
import os
import re
import shlex
import sys
from signal import SIGINT, SIGKILL, SIGTERM, SIGUSR2

import backend
from backend import COMMAND, Job, Task, fail, unmodelled

COMMANDS = ("bsub", "bjobs", "bkill", "blaunch", "lsid", "bqueues")
QUEUES = {"normal": None, **backend.QUEUE_LIMITS}
OTHER_BSUB = """a app B b C c core_isolation csm D data E e env eo Ep ext F f G g hostfile I i Ip Is
    Jd K k L Lp M m N Ne nnodes oo p Q r S s sla sp T t U u ul v w wa We wt"""
OTHER_BJOBS = "A app d G g gpu Jd json l Lp m N P p q r s sla sum UF u W w X x"
OTHER_FIELDS = """user from_host exec_host submit_time start_time finish_time run_time
    cpu_used mem max_mem memlimit command nexec_host output_file"""
MEGABYTES = {"K": 1 / 1024, "M": 1, "G": 1024, "T": 1024**2}
EXIT_REASONS = {
    "stop": "TERM_OWNER: job killed by owner",
    "limit": "TERM_RUNLIMIT: job killed after reaching LSF run time limit",
}


def parse(argv, flags="", valued="", others=""):
    """Options are whole words, and end at the first operand."""
    options, rest = [], list(argv)
    while rest and rest[0].startswith("-"):
        name = rest.pop(0)[1:]
        if name in flags.split():
            options.append((name, ""))
        elif name in valued.split():
            if not rest:
                fail(f"{COMMAND}: option requires an argument -- {name}", 255)
            options.append((name, rest.pop(0)))
        elif name in others.split() or name in ("h", "V"):
            unmodelled(f"-{name}")
        else:
            fail(f"{COMMAND}: illegal option -- {name}\nUsage: {COMMAND} [options]", 255)
    return options, rest


def refuse(reason):
    fail(f"{reason}. Job not submitted.", 255)


def bad_name(name):
    problem = "incorrect section name, resource name, or resource function name"
    refuse(f'Error in select section: Error near "{name}" : {problem}')


def requirements(strings):
    """The node types, the slots on each host (0 for all on one), and (megabytes, per what)."""
    types, ptile, memory = backend.NODE_TYPES, None, (0, "host")
    for string in strings:
        if not re.fullmatch(r"(\s*\w+\[[^][]*\])+\s*", string):
            string = f"select[{string}]"
        for section, body in re.findall(r"(\w+)\[\s*(.*?)\s*\]", string):
            if section == "select":
                if not re.fullmatch(r"\w+(\s*&&\s*\w+)*", body):
                    unmodelled(f"the selection {body!r}")
                for name in re.findall(r"\w+", body):
                    if name not in backend.NODE_TYPES:
                        bad_name(name)
                    types = [kind for kind in types if kind == name]
            elif section == "span":
                match = re.fullmatch(r"ptile=([1-9]\d*)|hosts=1", body)
                if not match or ptile is not None:
                    refuse("Bad resource requirement syntax")
                ptile = int(match[1] or 0)
            elif section == "rusage":
                if not body.startswith("mem=") or re.search("[:,|]", body):
                    unmodelled(f"rusage[{body}]")
                match = re.fullmatch(r"mem=(\d+\.?\d*)(?:([KMGT])B?)?(?:/(job|host|task))?", body)
                if not match:
                    refuse("Bad resource requirement syntax")
                memory = float(match[1]) * MEGABYTES[match[2] or "M"], match[3] or "host"
            elif section in ("order", "same", "cu", "affinity"):
                unmodelled(f"{section}[]")
            else:
                bad_name(section)
    return types, ptile, memory


def directives(script):
    for line in script.splitlines():
        if line.startswith("#BSUB"):
            try:
                yield from shlex.split(line[5:], comments=True)
            except ValueError:
                refuse("Unmatched quote in an embedded option")
        elif line.strip() and not line.lstrip().startswith("#"):
            return


def run_limit(text, most):
    if text is None:
        return most
    match = re.fullmatch(r"(?:(\d+):)?(\d+)", text)
    if not match:
        refuse(f"{text}: Bad RUNLIMIT specification")
    limit = 3600 * int(match[1] or 0) + 60 * int(match[2])
    if most and limit > most:
        refuse("RUNLIMIT: Cannot exceed queue's hard limit(s)")
    return limit


def bsub(argv):
    grammar = ("x rn H", "J o n W q P cwd gpu R", OTHER_BSUB)
    given, command = parse(argv, *grammar)
    script = " ".join(command) if command else os.fsdecode(sys.stdin.buffer.read())
    if not script.strip():
        refuse("No command is specified")
    embedded, stray = parse([] if command else directives(script), *grammar)
    if stray:
        refuse(f"{stray[0]}: Bad argument in an embedded option")
    options = dict(embedded + given)
    strings = [value for name, value in (given if "R" in dict(given) else embedded) if name == "R"]
    types, ptile, (memory, per) = requirements(strings)
    queue = options.get("q", "normal")
    if queue not in QUEUES:
        refuse(f"{queue}: No such queue")
    limit = run_limit(options.get("W"), QUEUES[queue])
    if re.search(r"[][]", options.get("J", "")) or "," in options.get("n", ""):
        unmodelled("job arrays or a range of slots")
    if not re.fullmatch(r"0*[1-9]\d*", options.get("n", "1")):
        refuse("Bad argument for option -n")
    total = int(options.get("n", "1"))
    if total > backend.CPUS * len(backend.node_types()):
        refuse("Too many tasks requested")
    each = min(total, backend.CPUS if ptile is None else ptile or total)
    counts = [min(each, total - first) for first in range(0, total, each)]
    if ":" in options.get("gpu", "") or options.get("gpu") == "-":
        unmodelled("-gpu with anything but num=")
    match = re.fullmatch(r"num=(\d+)(?:/(task|host))?", options.get("gpu", "num=0"))
    if not match:
        refuse("Bad GPU requirement syntax")
    gpus = int(match[1]) * (each if match[2] == "task" else 1)
    memory *= {"host": 1, "task": each, "job": 1 / len(counts)}[per]
    if gpus > backend.GPUS or memory > backend.MEMORY_MB:
        types = []

    job = Job.create(
        "lsf",
        backend.new_number(),
        options=options,
        name=options.get("J", ";".join(script.splitlines())),
        queue=queue,
        limit=limit,
        counts=counts,
        gpus=gpus,
        resreq=" ".join(strings),
        env=backend.environment(),
        cwd=os.getcwd(),
    )
    job.script(os.fsencode(script if script.startswith("#!") else f"#!/bin/sh\n{script}\n"))
    job.submit(len(counts), each, types, exclusive="x" in options, hold="H" in options)
    print(f"Job <{job.id}> is submitted to {'' if 'q' in options else 'default '}queue <{queue}>.")


def slots(job):
    shares = zip(job.hosts, job.spec["counts"], strict=True)
    return [host for host, count in shares for _ in range(count)]


def run(job):
    spec, options, hosts = job.spec, job.spec["options"], slots(job)
    (job.directory / "hosts").write_text("".join(f"{host}\n" for host in hosts))
    env = job.variables() | spec["env"]  # LSF passes the submitter's whole environment
    if spec["bin"] not in env["PATH"].split(":"):
        env["PATH"] = f"{spec['bin']}:{env['PATH']}"
    env |= {
        "LSB_JOBID": job.id,
        "LSB_BATCH_JID": job.id,
        "LSB_JOBINDEX": "0",
        "LSB_JOBNAME": spec["name"],
        "LSB_QUEUE": spec["queue"],
        "LSB_HOSTS": " ".join(hosts),
        "LSB_MCPU_HOSTS": "".join(f"{host} {hosts.count(host)} " for host in job.hosts),
        "LSB_DJOB_HOSTFILE": str(job.directory / "hosts"),
        "LSB_DJOB_NUMPROC": str(len(hosts)),
        "LS_SUBCWD": spec["cwd"],
    }
    if spec["gpus"]:
        env["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(spec["gpus"])))

    def expand(path):
        return path.replace("%J", job.id).replace("%I", "0")

    cwd = os.path.join(spec["cwd"], expand(options.get("cwd", "")))
    cwd = cwd if os.path.isdir(cwd) else "/tmp"
    out = os.path.join(cwd, expand(options.get("o", os.devnull)))
    if not os.path.isdir(os.path.dirname(out)):
        out = os.devnull  # LSF would mail it
    task = Task(job, hosts[0], [str(job.directory / "script")], env, cwd, out=out, err=out)
    return job.supervise(
        [task],
        lambda: spec["limit"] and job.elapsed >= spec["limit"],
        at_limit=[(0, SIGUSR2), (600, SIGINT), (610, SIGTERM), (620, SIGKILL)],
        at_stop=[(0, SIGINT), (10, SIGTERM), (20, SIGKILL)],
    )


def blaunch(argv):
    grammar = ("n no-shell", "z", "u use-login-shell")
    given, command = parse(argv, *grammar)
    job = backend.enclosing("lsf", os.environ.get("LSB_JOBID", ""))
    if not job:
        fail("blaunch: cannot be run outside an LSF job", 255)
    hosts = slots(job)
    if "z" in dict(given):
        hosts = dict(given)["z"].split()
    elif command and command[0] in backend.node_types():
        hosts = command[:1]
        more, command = parse(command[1:], *grammar)
        given += more
    if not command or not hosts:
        fail("Usage: blaunch [-n] [-z host_name ... | host_name] [-no-shell] command ...", 255)
    for host in set(hosts) - set(job.hosts):
        fail(f"blaunch: host <{host}> is not allocated to job <{job.id}>", 255)
    if "no-shell" not in dict(given):
        command = ["/bin/sh", "-c", " ".join(command)]  # as with ssh, the quoting is lost
    env, stdin = job.spec["kept"] | backend.environment(), "n" not in dict(given)
    tasks = [
        Task(job, host, command, env | {"LSF_PM_TASKID": str(number)}, os.getcwd(), stdin=stdin)
        for number, host in enumerate(hosts, 1)
    ]
    backend.relay_signals(tasks, 255)
    return max(task.wait() for task in tasks)


def fields(job, hms):
    spec, limit = job.spec, job.spec["limit"]
    end = job.end if job.state == "ended" else {"why": None, "status": 0}
    done = "DONE" if end == {"why": "exit", "status": 0} else "EXIT"

    def clock(total):
        return f"{total // 3600:02}:{total // 60 % 60:02}:{total % 60:02}"

    left = None
    if limit and job.state == "running":
        rest = max(0, limit - job.elapsed)
        left = f"{clock(rest)} L" if hms else f"{rest // 3600}:{rest // 60 % 60:02} L"
    return {
        "jobid": job.id,
        "stat": {"queued": "PEND", "held": "PSUSP", "running": "RUN", "ended": done}[job.state],
        "job_name": spec["name"],
        "queue": spec["queue"],
        "proj_name": spec["options"].get("P", "default"),
        "nreq_slot": sum(spec["counts"]),
        "combined_resreq": spec["resreq"],
        "pend_reason": {
            "queued": "Not enough hosts to meet the job's spanning requirement;",
            "held": "Job was suspended by the user while pending;",
        }.get(job.state),
        "exit_code": end["status"],
        "exit_reason": EXIT_REASONS.get(end["why"]),
        "time_left": left,
        "runtimelimit": limit and (clock(limit) if hms else f"{limit / 60:.1f}"),
    }


def columns(text):
    modelled = """jobid stat job_name queue proj_name nreq_slot combined_resreq pend_reason
        exit_code exit_reason time_left runtimelimit"""
    match = re.fullmatch(r"""(.*?)(?:\s+delimiter=(['"])(.+)\2)?\s*""", text)
    names = [{"id": "jobid", "name": "job_name"}.get(n, n) for n in match[1].lower().split()]
    for name in set(names) - set(modelled.split()):
        if ":" in name or name in OTHER_FIELDS.split():
            unmodelled(f"the field {name}")
        fail(f"<{name}> in the format string is not a valid field name.", 255)
    return names, match[3] or " "


def check_ids(names):
    for name in names:
        if not name.isdecimal():
            fail(f"{name}: Illegal job ID.", 255)
        if not int(name):
            unmodelled("job id 0, which means every job")


def bjobs(argv):
    given, ids = parse(argv, "a noheader hms", "J o", OTHER_BJOBS)
    options = dict(given)
    check_ids(ids)
    if "o" not in options:
        unmodelled("listings without -o")
    names, delimiter = columns(options["o"])
    hms = "hms" in options or os.environ.get("LSB_HMS_TIME_FORMAT") in ("Y", "y")
    known = backend.jobs("lsf")
    missing = [name for name in ids if name not in [job.id for job in known]]
    pattern = options.get("J", "*").replace("[", "[[]").replace("?", "[?]")
    shown = [
        fields(job, hms)
        for job in known
        if (job.id in ids or not ids)
        and fnmatch.fnmatchcase(job.spec["name"], pattern)
        and ("a" in options or job.state != "ended")
    ]
    if shown and "noheader" not in options:
        print(delimiter.join(names).upper())
    for row in shown:
        print(delimiter.join(str(row[name] or "-") for name in names))
    if not shown and not missing:
        if "J" in options:
            missing = [options["J"]]
        else:
            print(f"No {'' if 'a' in options else 'unfinished '}job found", file=sys.stderr)
    for name in missing:
        print(f"Job <{name}> is not found", file=sys.stderr)
    # By default an empty listing succeeds, and one that lacks only some of the ids fails.
    consistent = os.environ.get("LSB_BJOBS_CONSISTENT_EXIT_CODE") in ("Y", "y")
    return 255 if (missing if shown else consistent) else 0


def bkill(argv):
    _, ids = parse(argv, others="app b C d g J l m q r s sla stat u")
    if not ids:
        fail("Job ID or one of '-m', '-u', '-q', '-g' and '-J' must be specified.", 255)
    check_ids(ids)
    known, status = {job.id: job for job in backend.jobs("lsf")}, 0
    for name in ids:
        if name in known and known[name].state != "ended":
            known[name].stop()
            print(f"Job <{name}> is being terminated")
        else:
            reason = "Job has already finished" if name in known else "No matching job found"
            print(f"Job <{name}>: {reason}", file=sys.stderr)
            status = 255
    return status


def lsid(argv):
    parse(argv)
    backend.node_types()
    print("IBM Spectrum LSF Standard 10.1.0.14, Apr 20 2023\n")
    print("My cluster name is testcluster\nMy master name is login")


def bqueues(argv):
    _, names = parse(argv, others="alloc json l m noheader o r u w")
    for name in set(names) - set(QUEUES):
        fail(f"{name}: No such queue", 255)
    known = [job for job in backend.jobs("lsf") if job.state != "ended"]
    print("QUEUE_NAME      PRIO STATUS          MAX JL/U JL/P JL/H NJOBS")
    for name in names or QUEUES:
        total = sum(sum(job.spec["counts"]) for job in known if job.spec["queue"] == name)
        print(f"{name:16} 30  Open:Active       -    -    -    - {total:5}")


if __name__ == "__main__":
    commands = {name: globals()[name] for name in COMMANDS}
    backend.main(commands, run, ("LSF is down. Please wait ...", 255))
