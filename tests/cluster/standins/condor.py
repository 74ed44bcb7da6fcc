#!/usr/bin/python3 -B
"""A stand-in for HTCondor 25 with a shared file system: see backend.py.

Machines advertise their node type as HostType. Unlike HTCondor, it applies limits and policies
at once instead of every minute, gives a vanilla job a PATH, and never puts two nodes of a
parallel job on one host. Submit commands that it does not know are errors, not warnings.
"""

import os
import re
import shutil
import sys
import time
from pathlib import Path
from signal import SIGKILL, SIGTERM

import backend
import classads
from backend import USER, Job, Task, fail, unmodelled
from classads import lookup, quote

COMMANDS = ("condor_submit", "condor_q", "condor_rm", "condor_version")
IDLE, RUNNING, REMOVED, HELD = 1, 2, 3, 5
VANILLA, PARALLEL = 5, 11
EXPRESSIONS = {
    "request_cpus": "RequestCpus",
    "request_memory": "RequestMemory",
    "request_gpus": "RequestGPUs",
    "requirements": "Requirements",
    "allowed_execute_duration": "AllowedExecuteDuration",
    "allowed_job_duration": "AllowedJobDuration",
    "periodic_remove": "PeriodicRemove",
}
KEYWORDS = """universe machine_count executable arguments transfer_executable should_transfer_files
    initialdir output error batch_name accounting_group hold notification getenv"""
NOTIFICATIONS = {"never": 0, "always": 1, "complete": 2, "error": 3, "start": 4}
LIMITS = {"AllowedJobDuration": (46, "job"), "AllowedExecuteDuration": (47, "execute")}


def error(message):
    fail(f"\nERROR: {message}")


def read_submit_file(path):
    """Yield the commands in force at each queue statement, once for each job."""
    try:
        text = sys.stdin.read() if path == "-" else Path(path).read_text()
    except OSError as problem:
        error(f"Failed to open command file ({path}) ({problem.strerror})")
    commands, queued = {}, False
    for number, line in enumerate(re.sub(r"\\[ \t]*\n\s*", "", text).splitlines(), 1):
        if match := re.fullmatch(r"\s*(\+?[\w.]+)\s*=\s*(.*?)\s*", line):
            name = re.sub(r"(?i)^my\.", "+", match[1])
            commands[name if name[0] == "+" else name.lower()] = match[2]
        elif match := re.fullmatch(r"(?i)\s*queue(?:\s+(\d+))?\s*", line):
            queued = True
            yield from [dict(commands)] * int(match[1] or 1)
        elif re.match(r"(?i)\s*(queue|if|include)\b", line):
            unmodelled(repr(line))
        elif line.strip() and not line.lstrip().startswith("#"):
            error(f"on Line {number} of {path}: \n\nERROR: Failed to parse command file.")
    if not queued:
        unmodelled("a submit file without a queue statement")


def expand(commands, cluster, proc):
    """Substitute macros, of which an unknown one is empty, and drop empty commands."""
    macros = {"cluster": cluster, "clusterid": cluster, "process": proc, "procid": proc}
    macros |= {"node": "#pArAlLeLnOdE#", "dollar": "\0", **commands}
    used = {*EXPRESSIONS, *KEYWORDS.split()}

    def substitute(text):
        if re.search(r"\$(\$|[A-Z_]+|F[a-z]*)\(", text):
            unmodelled(f"the substitution in {text}")
        return re.sub(r"\$\(([\w.]+)(?::([^)]*))?\)", macro, text)

    def macro(match):
        used.add(match[1].lower())
        return substitute(str(macros.get(match[1].lower(), match[2] or "")))

    result = {name: substitute(text).replace("\0", "$") for name, text in commands.items()}
    for name, text in result.items():
        if (name not in used and name[0] != "+") or "$$(" in text:  # expanded again at the match
            unmodelled(f"the line '{name} = {text}'. Is it a typo?")
    return {name: text for name, text in result.items() if text}


def split_arguments(text):
    if not text.startswith('"'):
        if match := re.search(r'(?<!\\)".*', text):
            error(f"Found illegal unescaped double-quote: {match[0]}")
        return text.replace('\\"', '"').split()
    if not (match := re.match(r'"((?:[^"]|"")*+)"', text)):
        error("Unterminated double-quote.")
    if match.end() < len(text):
        error("Unexpected characters following double-quote.")
    inner = match[1].replace('""', '"')
    if inner.count("'") % 2:
        error("Unbalanced quote starting here: " + inner[inner.rindex("'") :])
    quoted = r"'((?:[^']|'')*)'"
    words = (match[0] for match in re.finditer(rf"(?:[^\s']|{quoted})+", inner))
    return [re.sub(quoted, lambda part: part[1].replace("''", "'"), word) for word in words]


def boolean(commands, name, default):
    text = commands.get(name, str(default))
    if text.lower() not in ("true", "false", "1", "0"):
        error(f"{name}={text} is invalid, must eval to a boolean.")
    return text.lower() in ("true", "1")


def job_ad(commands, cluster, proc):
    ad = {"ClusterId": cluster, "ProcId": proc, "Owner": quote(USER.pw_name)}
    ad |= {"QDate": int(time.time()), "RequestCpus": 1, "RequestMemory": 128}
    universe = commands.get("universe", "vanilla").lower()
    if universe in ("scheduler", "local", "grid", "java", "vm", "docker", "container"):
        unmodelled(f"the {universe} universe")
    if universe not in ("vanilla", "parallel"):
        error(f"I don't know about the '{universe}' universe.")
    if universe == "parallel" and "machine_count" not in commands:
        error("No machine_count specified!")
    count = commands["machine_count"] if universe == "parallel" else "1"
    if not re.fullmatch(r"[1-9]\d*", count) or (universe == "parallel" and proc):
        unmodelled("a parallel job other than one group of 1 or more machines")
    ad |= {"JobUniverse": VANILLA if universe == "vanilla" else PARALLEL}
    ad |= {"MinHosts": count, "MaxHosts": count}

    directory = os.path.abspath(commands.get("initialdir", "."))
    if not os.path.isdir(directory):
        error(f"No such directory: {directory}")
    if "executable" not in commands:
        error("No 'executable' parameter was provided")
    program = os.path.abspath(commands["executable"])
    if boolean(commands, "transfer_executable", True) and not os.path.exists(program):
        error(f"Can't access executable file {program}: No such file or directory")
    ad |= {"Iwd": quote(directory), "Cmd": quote(program)}
    ad |= {"Out": quote(commands.get("output", os.devnull))}
    ad |= {"Err": quote(commands.get("error", os.devnull))}
    transfer = commands.get("should_transfer_files", "IF_NEEDED")
    if transfer.upper() == "YES" or boolean(commands, "getenv", False):
        unmodelled("file transfer or getenv = true")
    if transfer.upper() not in ("NO", "IF_NEEDED"):
        error(f"invalid value ({transfer}) for ShouldTransferFiles.")
    if (notification := commands.get("notification", "never").lower()) not in NOTIFICATIONS:
        error("Notification must be 'Never', 'Always', 'Complete', 'Start', or 'Error'")
    ad["JobNotification"] = NOTIFICATIONS[notification]
    if "batch_name" in commands:
        ad["JobBatchName"] = quote(commands["batch_name"].strip('"'))
    if group := commands.get("accounting_group"):
        if re.search(r"\s", group):
            error(f"Invalid accounting_group: {group}")
        ad |= {"AcctGroup": quote(group), "AccountingGroup": quote(f"{group}.{USER.pw_name}")}

    for name, text in commands.items():
        if attribute := name[1:] if name[0] == "+" else EXPRESSIONS.get(name):
            size = re.fullmatch(r"(?i)(\d+\.?\d*)\s*([KMGT])B?", text)
            if name == "request_memory" and size:
                text = str(-int(-float(size[1]) * 1024 ** "KMGT".index(size[2].upper()) // 1024))
            try:
                classads.parse(text)
            except SyntaxError:
                error(f"Parse error in expression: \n\t{attribute} = {text}")
            ad[attribute] = text
    return ad


def machine_ad(kind, cpus=backend.CPUS, memory=backend.MEMORY_MB, gpus=backend.GPUS):
    ad = {"HostType": quote(kind), "Arch": '"X86_64"', "OpSys": '"LINUX"'}
    ad |= {"Cpus": cpus, "Memory": memory, "GPUs": gpus, "DetectedCpus": backend.CPUS}
    return ad | {"TotalCpus": f"{backend.CPUS}.0", "TotalMemory": backend.MEMORY_MB}


def slot(ad, kind):
    """The cpus, memory and GPUs that the job gets on such a machine, or None if they mismatch."""
    machine = machine_ad(kind)
    request = {"RequestGPUs": 0, "Requirements": "true"} | ad
    sizes = {
        name: lookup(f"Request{name}", request, machine) for name in ("Cpus", "Memory", "GPUs")
    }
    fits = all(isinstance(size, int) and size <= machine[name] for name, size in sizes.items())
    if fits and lookup("Requirements", request, machine):
        return max(1, sizes["Cpus"]), -(-sizes["Memory"] // 128) * 128, sizes["GPUs"]
    return None


def condor_submit(argv):
    terse, dry, files, rest = False, None, [], list(argv)
    while rest:
        word = rest.pop(0)
        if word == "-terse":
            terse = True
        elif word in ("-dry-run", "-dry") and rest:
            dry = rest.pop(0)  # where the ads go, not the submit file
        elif re.fullmatch(
            "-(a|append|batch-name|name|pool|queue|remote|spool|verbose)|.*=.*", word
        ):
            unmodelled(word)
        elif word.startswith("-") and word != "-":
            fail("Usage: condor_submit [options] [<attrib>=<value>] [- | <submit-file>]")
        else:
            files.append(word)
    cluster, procs = 1 if dry else backend.new_number(), []
    for proc, raw in enumerate(read_submit_file(files[-1] if files else "-")):
        commands = expand(raw, cluster, proc)
        ad, arguments = job_ad(commands, cluster, proc), commands.get("arguments", "")
        procs.append((ad, split_arguments(arguments), boolean(commands, "hold", False)))
        for path in () if dry else (Path(lookup("Iwd", ad), lookup(n, ad)) for n in ("Out", "Err")):
            if not os.access(path if path.exists() else path.parent, os.W_OK):
                error(f'Can\'t open "{path}"  with flags 01101')
    if dry:
        text = "".join(f"{name}={value}\n" for ad, *_ in procs for name, value in ad.items())
        (sys.stdout.write if dry == "-" else Path(dry).write_text)(text)
    for ad, arguments, hold in () if dry else procs:
        slots = {kind: size for kind in backend.NODE_TYPES if (size := slot(ad, kind))}
        job = Job.create("condor", f"{cluster}.{ad['ProcId']}", ad=ad, arguments=arguments)
        cpus = max((size[0] for size in slots.values()), default=1)
        job.submit(lookup("MaxHosts", ad), cpus, list(slots), hold=hold)
    if terse:
        print(f"{cluster}.0 - {cluster}.{len(procs) - 1}")
    else:
        print("Dry-Run job(s)" if dry else "Submitting job(s)", "." * len(procs), sep="")
        print(f"{len(procs)} job(s) {'dry-run' if dry else 'submitted'} to cluster {cluster}.")


def running_ad(job):
    start = int(job.read("start")["time"])
    dates = ("JobStartDate", "JobCurrentStartDate", "ShadowBday", "EnteredCurrentStatus")
    return job.spec["ad"] | dict.fromkeys(dates, start) | {"JobStatus": RUNNING}


def start(job, node, host, kind):
    ad, scratch = running_ad(job), job.directory / f"dir_{node}"
    cpus, memory, gpus = slot(ad, kind)
    env = job.variables() | {"HOME": USER.pw_dir, "BATCH_SYSTEM": "HTCondor"}
    env |= dict.fromkeys(("_CONDOR_SCRATCH_DIR", "TMPDIR", "TMP", "TEMP"), str(scratch))
    env |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "GOMAXPROCS"), str(cpus))
    if gpus:
        env["CUDA_VISIBLE_DEVICES"] = ",".join(f"GPU-{index:08x}" for index in range(gpus))
    if ad["JobUniverse"] == PARALLEL:
        env |= {"_CONDOR_PROCNO": str(node), "_CONDOR_NPROCS": ad["MaxHosts"]}
        ad |= {"Node": node, "CurrentHosts": ad["MaxHosts"]}
    scratch.mkdir()
    machine = machine_ad(kind, cpus, memory, gpus) | {"Machine": quote(host)}
    for name, content in (("job", ad), ("machine", machine)):
        path = scratch / f".{name}.ad"
        path.write_text("".join(f"{key} = {content[key]}\n" for key in sorted(content)))
        env[f"_CONDOR_{name.upper()}_AD"] = str(path)
    cwd = lookup("Iwd", ad)
    words = [lookup(name, ad) for name in ("Out", "Err", "Cmd")] + job.spec["arguments"]
    out, err, *argv = (word.replace("#pArAlLeLnOdE#", str(node)) for word in words)
    out, err = os.path.join(cwd, out), os.path.join(cwd, err)
    for path in (out, err):
        Path(path).write_bytes(b"")
    return Task(job, host, argv, env, cwd, out=out, err=err, alone=True)


def run(job):
    ad, kinds = running_ad(job), backend.node_types()
    tasks = [start(job, node, host, kinds[host]) for node, host in enumerate(job.hosts)]

    def expired():
        for name, (code, word) in LIMITS.items():
            if isinstance(limit := lookup(name, ad), int) and job.elapsed > limit:
                clock = f"{limit // 3600}:{limit // 60 % 60:02}:{limit % 60:02}"
                reason = f"The job exceeded allowed {word} duration of {clock}"
                job.write("hold", (code, reason, int(time.time())))
                return True
        if lookup("PeriodicRemove", ad | {"JobCurrentStartExecutingDate": ad["ShadowBday"]}):
            job.stop()
        return False

    everyone = lookup("ParallelShutdownPolicy", ad) == "WAIT_FOR_ALL"
    plan = [(0, SIGTERM), (600, SIGKILL)]
    end = job.supervise(tasks if everyone else tasks[:1], expired, plan, plan)
    if problem := job.read("unstarted"):
        job.write("hold", (6, f"Failed to execute {problem}", int(time.time())))
    for scratch in job.directory.glob("dir_*"):
        shutil.rmtree(scratch, ignore_errors=True)
    return end


def queue():
    """Yield each job that is still in the queue, with its ad."""
    for job in backend.jobs("condor"):
        ad = job.spec["ad"] | {"JobStatus": IDLE, "EnteredCurrentStatus": job.spec["ad"]["QDate"]}
        if job.read("start"):
            ad = running_ad(job)
            ad["JobCurrentStartExecutingDate"] = ad["ShadowBday"]
        hold = job.read("hold")
        if job.state == "held":
            hold = (15, "submitted on hold at user's request", ad["QDate"])
        if hold:
            ad |= {"JobStatus": HELD, "HoldReasonCode": hold[0], "HoldReason": quote(hold[1])}
            ad["EnteredCurrentStatus"] = hold[2]
        if lookup("PeriodicRemove", ad):
            job.stop()
        if job.read("stop"):
            if job.state == "running":
                yield job, ad | {"JobStatus": REMOVED}
        elif hold or job.state != "ended":
            yield job, ad


def is_id(word):
    return re.fullmatch(r"\d+(\.\d+)?", word)


def named(job, word):
    return word in (job.id, job.id.partition(".")[0])


def condor_q(argv):
    """Every word after -af, up to the next option, is an expression: even a job id."""
    ids, columns, style, constraints, listing, rest = [], [], None, [], False, list(argv)
    while rest:
        word = rest.pop(0)
        if match := re.fullmatch(r"-(?:af|autoformat)(?::([tj]+))?", word):
            style, listing = match[1] or "", True
        elif word in ("-constraint", "-const") and rest:
            constraints.append(rest.pop(0))
            listing = False
        elif re.match(
            "-(af|all|auto|better|format|global|hold|json|l|name|nobatch|pool|run)", word
        ):
            unmodelled(word)
        elif word.startswith("-"):
            fail(f"Error: unrecognized argument {word}")
        elif listing:
            columns.append(word)
        elif is_id(word):
            ids.append(word)
        elif word != USER.pw_name:
            unmodelled("other users' jobs")
    if not columns:
        unmodelled("listings without -af")

    def show(expression, ad):
        value = classads.evaluate(classads.parse(expression), ad, None)
        return {"None": "undefined", "True": "true", "False": "false"}.get(repr(value), str(value))

    for job, ad in queue():
        wanted = not ids or any(named(job, word) for word in ids)
        if wanted and all(show(constraint, ad) == "true" for constraint in constraints):
            row = [job.id] * ("j" in style) + [show(column, ad) for column in columns]
            print(*row, sep="\t" if "t" in style else " ")


def condor_rm(argv):
    if not argv or not all(map(is_id, argv)):
        unmodelled("anything but job ids")
    known, status = [job for job, _ in queue()], 0
    for word in argv:
        found = [job for job in known if named(job, word)]
        for job in found:
            job.stop()
        whole = f"jobs in cluster {word}"
        if not found:
            problem = (
                f"Job {word} not found" if "." in word else f"Couldn't find/remove all {whole}"
            )
            print(problem, file=sys.stderr)
            status = 1
        else:
            print(f"Job {word}" if "." in word else f"All {whole} have been", "marked for removal")
    return status


def condor_version(_):
    print("$CondorVersion: 25.7.2 2026-03-16 $\n$CondorPlatform: X86_64-Debian_12 $")


if __name__ == "__main__":
    down = "-- Failed to fetch ads from: <login:9618> : login"
    if backend.COMMAND != "condor_q":
        down = "ERROR: Can't find address of local schedd"
    backend.main({name: globals()[name] for name in COMMANDS}, run, (down, 1))
