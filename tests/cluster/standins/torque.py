#!/usr/bin/python3 -B
"""A stand-in for Torque 6, with queues `batch` and `debug`: see backend.py.

Finished jobs stay listed. Unlike Torque, it does not make the job's shell a login shell.
"""

import contextlib
import getopt
import os
import re
import shlex
import shutil
import sys
import time
from pathlib import Path
from signal import SIGKILL, SIGTERM

import backend
from backend import COMMAND, USER, Job, Task, fail, unmodelled

COMMANDS = ("qsub", "qstat", "qselect", "qdel", "pbsdsh")
SERVER = "login"
UNKJOBID, BADATVAL, BADSTATE, UNKQUE, UNKRESC, EXCQRESC = 15001, 15016, 15018, 15020, 15037, 15038
QSUB_OPTIONS = "a:A:b:c:C:d:D:e:EfF:hi:Ij:J:k:K:l:L:m:M:nN:o:p:P:q:r:S:t:T:u:v:Vw:W:Xxz"
VALUES = {"N": r"[!-~]+", "r": "[yn]", "j": "oe|eo|n", "m": "n|p|[abef]+", "S": r"/\S*", "o": ".+"}
OTHER_RESOURCES = "arch cput feature file host naccesspolicy ncpus nice pcput procs pvmem vmem"
STATES = {"queued": "Q", "held": "H", "running": "R", "ended": "C"}


def parse(argv, real, modelled, status=2):
    try:
        options, operands = getopt.gnu_getopt(argv, real)
    except getopt.GetoptError as error:
        problem = "option requires an argument" if "requires" in error.msg else "invalid option"
        fail(f"{COMMAND}: {problem} -- '{error.opt}'\nusage: {COMMAND} [options]", status)
    for option, _ in options:
        if option[1] not in modelled:
            unmodelled(option)
    return [(option[1], value) for option, value in options], operands


def illegal(letter):
    fail(f"[qsub: illegal -{letter} value]\n\nusage: qsub [options] [script]", 2)


def refuse(code, reason):
    fail(f"qsub: submit error ({reason})", code)


def bad_value(name):
    refuse(BADATVAL, f"Illegal attribute or resource value for Resource_List.{name}")


def too_much(reason):
    refuse(EXCQRESC, f"Job exceeds queue resource limits MSG={reason}")


def seconds(text):
    """[[[days:]hours:]minutes:]seconds[.fraction]"""
    match = re.fullmatch(r"((?:\d*:){0,3}\d*)(?:\.(\d)\d*)?", text) or bad_value("walltime")
    parts = zip(reversed(match[1].split(":")), (1, 60, 3600, 86400), strict=False)
    return sum(int(part or 0) * unit for part, unit in parts) + (int(match[2] or 0) >= 5)


def clock(total):
    return f"{total // 3600:02}:{total // 60 % 60:02}:{total % 60:02}"


def node_request(text):
    count, *parts = text.split(":")
    if "+" in text or not count.isdecimal():
        unmodelled("named hosts or several node specifications")
    request, types = {"nodes": int(count), "ppn": 1, "gpus": 0}, backend.NODE_TYPES
    for part in parts:
        name, equals, value = part.partition("=")
        if not equals:
            types = [kind for kind in types if kind == name]
        elif name in ("ppn", "gpus") and value.isdecimal() and int(value):
            request[name] = int(value)
        else:
            bad_value("nodes")
    available = sum(kind in types for kind in backend.node_types().values())
    fits = request["ppn"] <= backend.CPUS and request["gpus"] <= backend.GPUS
    if not (fits and 0 < request["nodes"] <= available):
        too_much("cannot locate feasible nodes")
    return request, types


def directives(script):
    for line in script.splitlines():
        if line.lstrip().startswith("#PBS"):
            try:
                yield from shlex.split(line.lstrip()[4:])
            except ValueError:
                fail("qsub: unmatched quote")
        elif line.strip() and not line.lstrip().startswith("#"):
            return


def qsub(argv):
    given, operands = parse(argv, QSUB_OPTIONS, "NrSjomdqAnhl")
    if len(operands) > 1:
        fail("[index issues]\n\nusage: qsub [options] [script]", 2)
    try:
        script = Path(operands[0]).read_bytes() if operands else sys.stdin.buffer.read()
    except OSError as error:
        fail(f"qsub: script file '{operands[0]}' cannot be loaded - {error.strerror}")
    embedded, _ = parse(list(directives(os.fsdecode(script))), QSUB_OPTIONS, "NrSjomdqAnhl")
    options = {"N": Path(operands[0]).name if operands else "STDIN", "q": "batch", "r": "y"}
    resources = {}
    for letter, value in embedded + given:
        options[letter] = value
        if letter in VALUES and not re.fullmatch(VALUES[letter], value):
            illegal(letter)
        if letter == "d" and not os.path.isdir(value):
            illegal(letter)
        if letter == "o" and ":" in value:
            unmodelled("-o HOST:PATH, which is what a colon means")
        for item in value.split(",") if letter == "l" else ():
            match = re.fullmatch(r"\s*(\w+)=(\S+)", item) or illegal("l")
            resources[match[1]] = match[2]
    if options["q"] not in backend.QUEUE_LIMITS:
        refuse(UNKQUE, "Unknown queue MSG=requested queue not found")
    for name, value in resources.items():
        if name in OTHER_RESOURCES.split():
            unmodelled(f"-l {name}")
        elif name not in ("nodes", "walltime", "mem", "pmem"):
            refuse(UNKRESC, f"Unknown resource type  Resource_List.{name}")
        elif name.endswith("mem") and not re.fullmatch(r"(?i)\d+[kmgtp]?[bw]?", value):
            bad_value(name)
    most = backend.QUEUE_LIMITS[options["q"]]
    limit = seconds(resources["walltime"]) if "walltime" in resources else most
    if most and limit > most:
        too_much("cannot satisfy queue max walltime requirement")
    if limit is not None:
        resources["walltime"] = clock(limit)
    request, types = node_request(resources.setdefault("nodes", "1"))
    resources["nodect"] = request["nodes"]

    number = backend.new_number()
    origin = {k: os.environ[k] for k in ("HOME", "LOGNAME", "PATH", "SHELL") if k in os.environ}
    origin |= {"HOST": os.uname().nodename, "QUEUE": options["q"], "WORKDIR": os.getcwd()}
    if "d" in options:
        origin["INITDIR"] = origin["WORKDIR"] = os.path.abspath(options["d"])
    for letter in "oe":
        default = f"{options['N']}.{letter}{number}"
        path = os.path.join(origin["WORKDIR"], options.get(letter, default))
        options[letter] = os.path.join(path, default) if os.path.isdir(path) else path
    origin = {f"PBS_O_{name}": value for name, value in origin.items()}
    job = Job.create(
        "torque",
        number,
        options=options,
        resources=resources,
        limit=limit,
        origin=origin,
        **request,
    )
    job.script(script)
    job.submit(
        request["nodes"], request["ppn"], types, exclusive="n" in options, hold="h" in options
    )
    print(f"{number}.{SERVER}")


def slots(job):
    return [host for host in job.hosts for _ in range(job.spec["ppn"])]


def start(job, slot, argv):
    """The job's script and the tasks of pbsdsh get the same environment: nothing is inherited."""
    spec, options, host = job.spec, job.spec["options"], slots(job)[slot]
    env = {"HOME": USER.pw_dir, "LOGNAME": USER.pw_name, "USER": USER.pw_name}
    env |= {"SHELL": options.get("S", USER.pw_shell), **spec["origin"], **job.variables()}
    own = {
        "ENVIRONMENT": "PBS_BATCH",
        "JOBID": f"{job.id}.{SERVER}",
        "JOBNAME": options["N"],
        "QUEUE": options["q"],
        "NODEFILE": job.directory / "nodes",
        "GPUFILE": job.directory / "gpus",
        "NODENUM": job.hosts.index(host),
        "VNODENUM": slot,
        "NUM_NODES": spec["nodes"],
        "NUM_PPN": spec["ppn"],
        "NP": spec["nodes"] * spec["ppn"],
        "WALLTIME": spec["limit"],
    }
    env |= {f"PBS_{name}": str(value) for name, value in own.items() if value is not None}
    if spec["gpus"]:
        env["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(spec["gpus"])))
    out, err = (str(job.directory / name) for name in spools(job))
    return Task(job, host, argv, env, env.get("PBS_O_INITDIR", USER.pw_dir), out=out, err=err)


def spools(job):
    return {"oe": "oo", "eo": "ee", "n": "oe"}[job.spec["options"].get("j", "n")]


def run(job):
    limit, options = job.spec["limit"], job.spec["options"]
    (job.directory / "nodes").write_text("".join(f"{host}\n" for host in slots(job)))
    gpus = (f"{host}-gpu{index}\n" for host in job.hosts for index in range(job.spec["gpus"]))
    (job.directory / "gpus").write_text("".join(gpus))
    script = shlex.quote(str(job.directory / "script"))
    task = start(job, 0, [options.get("S", USER.pw_shell), "-c", script])
    plan = [(0, SIGTERM), (2, SIGKILL)]
    end = job.supervise([task], lambda: limit and job.elapsed > limit, plan, plan)
    if end["why"] == "limit":
        end["status"] = -11
        with open(job.directory / spools(job)[1], "a") as err:
            print(f"=>> PBS: job killed: walltime {job.elapsed} exceeded limit {limit}", file=err)
    for name in spools(job):  # output arrives only now
        with contextlib.suppress(OSError):
            shutil.copyfile(job.directory / name, options[name])
    return end


def pbsdsh(argv):
    given, program = parse(argv, "+c:e:n:h:osuvE", "nhu", status=1)
    options = dict(given)
    if not program or not options.get("n", "0").isdecimal():
        fail("Usage: pbsdsh [-n nodenumber][-h hostname][-u] program [args]...")
    if "PBS_ENVIRONMENT" not in os.environ:
        fail("pbsdsh(): not executing under PBS")
    job = backend.enclosing("torque", os.environ.get("PBS_JOBID", "").partition(".")[0])
    if not job:
        fail("pbsdsh(): tm_init failed, rc = TM_EBADENVIRONMENT (17005)")
    hosts = slots(job)
    chosen = [hosts.index(host) for host in job.hosts] if "u" in options else range(len(hosts))
    if "h" in options:
        if options["h"] not in hosts:
            fail(f"pbsdsh(): {options['h']} not found")
        chosen = [hosts.index(options["h"])]
    elif "n" in options:
        if int(options["n"]) >= len(chosen):
            fail(f"pbsdsh(): only {len(chosen)} nodes available")
        chosen = [chosen[int(options["n"])]]
    tasks = [start(job, slot, program) for slot in chosen]
    backend.relay_signals(tasks, 1)
    for index, task in enumerate(tasks):
        if status := task.wait():  # reported, but pbsdsh still succeeds
            print(f"pbsdsh(): task {index} exit status {status}", file=sys.stderr)


def attributes(job):
    spec, options = job.spec, job.spec["options"]
    yield "Job_Name", options["N"]
    yield "Job_Owner", f"{USER.pw_name}@{SERVER}"
    yield "job_state", STATES[job.state]
    yield "queue", options["q"]
    if "A" in options:
        yield "Account_Name", options["A"]
    if started := job.read("start"):
        cores = f"0-{spec['ppn'] - 1}" if spec["ppn"] > 1 else "0"
        yield "exec_host", "+".join(f"{host}/{cores}" for host in job.hosts)
    yield "Hold_Types", "u" if job.state == "held" else "n"
    yield "Join_Path", options.get("j", "n")
    yield "Mail_Points", options.get("m", "a")
    yield "Output_Path", f"{SERVER}:{options['o']}"
    yield "Rerunable", options["r"] == "y"
    yield from ((f"Resource_List.{name}", value) for name, value in spec["resources"].items())
    yield "Variable_List", ",".join(f"{name}={value}" for name, value in spec["origin"].items())
    if started and job.state == "ended":
        yield "exit_status", job.end["status"]
    if started:
        yield "start_time", time.ctime(started["time"])
    if job.state == "running":
        left = spec["limit"] - job.elapsed if spec["limit"] is not None else 0
        yield "Walltime.Remaining" if left >= 0 else "Walltime.Exceeded", left
    if "n" in options:
        yield "node_exclusive", True


def wrapped(name, value):
    """Long values continue after a tab, breaking at a comma or else in the middle of a word."""
    lines = [f"    {name} = "]
    for index, item in enumerate(re.findall("[^,]+,?", str(value))):
        if index and len(lines[-1].expandtabs()) + len(item) >= 78:
            lines.append("\t")
        for character in item:
            if len(lines[-1].expandtabs()) >= 78:
                lines.append("\t")
            lines[-1] += character
    return "\n".join(lines)


def find(known, name):
    if not re.fullmatch(r"\d+(\.[\w.-]+)?", name):
        unmodelled(f"the operand {name!r}, which is no job id")
    return next((job for job in known if name in (job.id, f"{job.id}.{SERVER}")), None)


def qstat(argv):
    if argv == ["--version"]:
        fail("Version: 6.1.3\nCommit: stand-in", 0)
    given, operands = parse(argv, "acCeE:filn1pqrstu:xGMQRBW:", "fQ")
    options, known, status = dict(given), backend.jobs("torque"), 0
    if list(options) == ["Q"]:
        for queue in set(operands) - set(backend.QUEUE_LIMITS):
            fail(f"qstat: Unknown queue MSG=cannot locate queue {queue}", UNKQUE)
        print(f"Queue              Max    Tot   Ena   Str\n{'-' * 16}   ---   ----    --    --")
        for queue in operands or backend.QUEUE_LIMITS:
            total = sum(job.spec["options"]["q"] == queue for job in known)
            print(f"{queue:18} {0:3} {total:6}   yes   yes")
        return 0
    if list(options) != ["f"]:
        unmodelled("listings other than -f and -Q")
    for name in operands or [job.id for job in known]:
        if job := find(known, name):
            lines = (wrapped(*pair) for pair in attributes(job))
            print(f"Job Id: {job.id}.{SERVER}", *lines, "", sep="\n")
        else:
            full = name if "." in name else f"{name}.{SERVER}"
            print(f"qstat: Unknown Job Id Error {full}", file=sys.stderr)
            status = UNKJOBID
    return status


def qselect(argv):
    given, operands = parse(argv, "a:A:ec:h:l:N:p:q:r:s:u:", "Nus")
    if operands:
        fail("usage: qselect [options]", 2)
    options = dict(given)
    for job in backend.jobs("torque"):
        name, users = job.spec["options"]["N"], options.get("u", USER.pw_name).split(",")
        is_in_state = STATES[job.state] in options.get("s", STATES.values())
        if options.get("N", name) == name and USER.pw_name in users and is_in_state:
            print(f"{job.id}.{SERVER}")


def qdel(argv):
    _, operands = parse(argv, "ab:cm:pW:t:", "")
    if not operands:
        fail("usage: qdel [options] <JOBID>...", 2)
    known, status = backend.jobs("torque"), 0
    for name in operands:
        if not (job := find(known, name)):
            print(f"qdel: nonexistent job id: {name}", file=sys.stderr)
            status = UNKJOBID
        elif job.state == "ended":
            reason = "Request invalid for state of job MSG=invalid state for job - COMPLETE"
            print(f"qdel: {reason} {job.id}.{SERVER}", file=sys.stderr)
            status = BADSTATE
        else:
            job.stop()
    return status


if __name__ == "__main__":
    down = f"{COMMAND}: cannot connect to server {SERVER} (errno=111) Connection refused"
    backend.main({name: globals()[name] for name in COMMANDS}, run, (down, 111))
