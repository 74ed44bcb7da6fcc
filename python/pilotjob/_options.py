"""Task options, as the command line takes them."""

import datetime
import os
import re
import resource
import signal
from collections.abc import Mapping
from typing import TypedDict

from pilotjob._place import PathLike
from pilotjob._wire import Message

_LIMITS = [
    getattr(resource, f"RLIMIT_{name}")
    for name in ("AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "RSS", "STACK")
]


class TaskOptions(TypedDict, total=False):
    """Those of `pilot submit` that functions have too."""

    name: str
    cores: int
    gpus: int
    memory: str | int  # "4G", or bytes
    ranks: int
    ranks_per_node: int
    launcher: bool
    time: str | float | datetime.timedelta  # "10m", or seconds
    signal: str  # "USR1@5m"
    retries: int
    priority: int
    cwd: PathLike
    env: Mapping[str, str]


def seconds_in(time: str | float | datetime.timedelta) -> float:
    if isinstance(time, datetime.timedelta):
        return time.total_seconds()
    if not isinstance(time, str):
        return time
    match = re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", time) or re.fullmatch(
        r"(?=.)(?:(\d+)d)?(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?", time
    )
    if match is None:
        raise ValueError(f"{time!r} is not a time such as 90s, 1h30m or H:MM:SS")
    return sum(
        int(count or 0) * unit
        for count, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True)
    )


def bytes_in(size: str | int) -> int:
    if not isinstance(size, str):
        return size
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT])(?:I?B)?", size.upper())
    if match is None:
        raise ValueError(f"{size!r} is not a size such as 512M or 1.5G")
    return int(float(match[1]) * 1024 ** ("KMGT".index(match[2]) + 1))


def signal_in(text: str) -> tuple[int, float]:
    name, _, lead = str(text).partition("@")
    full_name = "SIG" + name.upper().removeprefix("SIG")
    if not lead or not (name.isdigit() or full_name in signal.Signals.__members__):
        raise ValueError(f"{text!r} is not SIG@T, such as USR1@5m")
    return int(name) if name.isdigit() else signal.Signals[full_name], seconds_in(lead)


def encode(text: PathLike) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"{text!r} holds a NUL")
    return encoded


def pack(variables: Mapping[str, str]) -> bytes:
    if any(not name or "=" in name for name in variables):
        raise ValueError("the name of a variable is empty, or holds a =")
    return b"".join(encode(f"{name}={value}") + b"\0" for name, value in variables.items())


def own_environment() -> bytes:
    return b"".join(b"%s=%s\0" % variable for variable in os.environb.copy().items())


def _own_umask() -> int:
    """Without setting it, which another thread could notice."""
    with open("/proc/self/status", "rb") as status:
        return int(status.read(256).split(b"Umask:")[1].split()[0], 8)


def describe(submit: Message, options: TaskOptions) -> None:
    """Fills in a Submit, but for its tasks, its environment and its token."""
    if unknown := options.keys() - TaskOptions.__optional_keys__:
        raise TypeError(f"there is no task option {min(unknown)!r}")
    submit.name = encode(options.get("name", ""))
    spec = submit.spec
    cwd = encode(options.get("cwd", ""))
    spec.named_directory, spec.directory_pattern = (b"", cwd) if b"{" in cwd else (cwd, b"")
    spec.directory = os.path.abspath(spec.named_directory)
    spec.umask = _own_umask()
    for kind in _LIMITS:
        spec.limits.add(resource=kind, soft=resource.getrlimit(kind)[0] % 2**64)
    spec.overrides = pack(options.get("env", {}))
    spec.time_limit_seconds = seconds_in(options.get("time", 0))
    if "time" in options and spec.time_limit_seconds <= 0:
        raise ValueError("time must be more than zero")
    if "signal" in options:
        spec.early_signal.number, spec.early_signal.lead_seconds = signal_in(options["signal"])
    spec.retries = options.get("retries", 0)
    spec.priority = options.get("priority", 0)
    spec.shape.cores = options.get("cores", 0)
    spec.shape.gpus = options.get("gpus", 0)
    spec.shape.memory = bytes_in(options.get("memory", 0))
    spec.shape.ranks = options.get("ranks", 0)
    spec.shape.ranks_per_node = options.get("ranks_per_node", 0)
    spec.shape.launcher = options.get("launcher", False)
