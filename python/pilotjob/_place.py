"""Finding a pilot, and starting one."""

import contextlib
import json
import logging
import os
import shutil
import socket
import subprocess
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

from pilotjob.errors import PilotError

PathLike = str | os.PathLike[str]

# With one of these variables, only the program can say which directory is the default.
_SIGNS_OF_AN_ALLOCATION = (
    "SLURM_JOB_ID",
    "PBS_JOBID",
    "JOB_ID",
    "LSB_JOBID",
    "FLUX_URI",
    "_CONDOR_JOB_AD",
)


def may_be_in_allocation() -> bool:
    return any(name in os.environ for name in _SIGNS_OF_AN_ALLOCATION)


def _program_of_the_wheel() -> str | None:
    """A virtual environment that has not been activated is not in PATH."""
    from importlib import metadata  # It is slow to import, and seldom needed.

    with contextlib.suppress(metadata.PackageNotFoundError):
        for file in metadata.files("pilotjob") or []:
            if file.match("bin/pilot"):
                return shutil.which(str(file.locate()))
    return None


def program() -> str:
    found = shutil.which("pilot") or _program_of_the_wheel()
    if found is None:
        raise PilotError(
            "the program `pilot` is not in PATH, and this install of pilotjob lacks it; "
            "in a checkout, run `scripts/build` and put its folder `build` in PATH, or run "
            "`scripts/package wheel` and then "
            "`pip install --force-reinstall --no-deps build/packages/*manylinux*.whl`"
        )
    return found


def _error_in(stderr: bytes) -> PilotError:
    """The program ends its messages with a line of JSON, unless it has crashed."""
    try:
        return PilotError(**json.loads(stderr.splitlines()[-1]))
    except (IndexError, TypeError, ValueError):
        return PilotError(stderr.decode(errors="replace").strip())


def run_pilot(*arguments: str, logs_notices: bool = False) -> bytes:
    command = [program(), "--json-errors", *arguments]
    result = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
    if result.returncode != 0:
        raise _error_in(result.stderr)
    for notice in result.stderr.decode(errors="replace").splitlines() if logs_notices else []:
        logging.getLogger("pilotjob").warning("%s", notice.removeprefix("pilot: "))
    return result.stdout


def as_arguments(options: Mapping[str, object]) -> list[str]:
    """per_node=8 is --per-node=8. A list repeats its option, whose name is the singular."""
    singular = {
        "scheduler_args": "scheduler_arg",
        "hosts": "host",
        "node_resources": "node_resource",
    }
    arguments = []
    for key, value in options.items():
        option = "--" + singular.get(key, key).replace("_", "-")
        for each in value if isinstance(value, list | tuple) else [value]:
            if each is not None and each is not False:
                arguments.append(option if each is True else f"{option}={each}")
    return arguments


def _working_directory() -> str:
    shown = os.environ.get("PWD", "")
    with contextlib.suppress(OSError):
        if os.path.isabs(shown) and os.path.samefile(shown, "."):
            return shown
    return os.getcwd()


def absolute_path(path: PathLike) -> str:
    """Starts from the working directory as the user's shell shows it, which may lead through
    links. So `..` is kept: only the file system can say where it leads."""
    text = os.fsdecode(path)
    parts = [part for part in text.split("/") if part not in ("", ".")]
    return os.path.join("/" if text.startswith("/") else _working_directory(), *parts)


def state_home() -> Path:
    named = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (named if named.is_absolute() else Path.home() / ".local/state") / "pilot"


def _server_key_in(file: Path) -> object:
    return json.loads(file.read_text()).get("server_key")


class Place:
    """A state directory, or a connection file alone."""

    def __init__(self, directory: PathLike | None = None, connect: PathLike | None = None) -> None:
        self.directory: Path | None = None
        if connect is not None:
            self.file = Path(connect).absolute()
            return
        directory = directory or os.environ.get("PILOT_DIR")
        if not directory and may_be_in_allocation():
            directory = os.fsdecode(run_pilot("directory"))
        self.directory = Path(absolute_path(directory or state_home() / "default"))
        self.file = self.directory / "connection.json"

    def owner(self) -> dict[str, object] | None:
        """Returns the latest coordinator's record, if one can be read."""
        if self.directory is None:
            return None
        try:
            records = [file for file in (self.directory / "owner").iterdir() if file.name.isdigit()]
            return dict(json.loads(max(records, key=lambda file: int(file.name)).read_text()))
        except (OSError, ValueError):
            return None

    def is_served_here(self) -> bool:
        """Whether the coordinator is on this host, and not in another container."""
        owner = self.owner()
        return (
            owner is not None
            and owner["host"] == socket.gethostname()
            and os.readlink("/proc/self/ns/pid") in str(owner.get("namespaces"))
        )

    def is_started(self) -> bool:
        """A pilot whose coordinator has died counts as started, since it may be resumed."""
        owner = self.owner()
        return self.directory is None or (owner is not None and not owner["released"])

    def check(self) -> None:
        """Refuses a directory in which someone else could plant an address."""
        if self.directory is None:
            return
        if not self.is_started():
            code = "no_pilot" if self.owner() is None else "stopped"
            raise PilotError(f"no pilot runs in {self.directory}; `pilot start` starts one", code)
        status = self.directory.stat()
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise PilotError(f"{self.directory} is not yours alone to write to")

    def runs_this_task(self) -> bool:
        """Whether this process belongs to a task of this pilot."""
        own = os.environ.get("PILOT_DIR")
        if not own or "PILOT_JOB" not in os.environ:
            return False
        try:
            if self.directory is not None:
                return self.directory.samefile(own)
            return _server_key_in(self.file) == _server_key_in(Path(own, "connection.json"))
        except (OSError, ValueError):  # the node cannot read the state directory
            return False


class PrivatePilot:
    """A pilot that ends with this object's close(), or with this process."""

    def __init__(self, options: Mapping[str, object]) -> None:
        state_home().mkdir(mode=0o700, parents=True, exist_ok=True)
        self.directory = tempfile.mkdtemp(prefix="run-", dir=state_home())
        self._watchdog = subprocess.Popen(
            [program(), "coordinator", "--dir", self.directory, "--tethered"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        try:
            assert self._watchdog.stderr is not None
            with self._watchdog.stderr as complaints:  # closed once it is ready
                if complaint := complaints.read():
                    raise _error_in(complaint)
            run_pilot("start", "--dir", self.directory, *as_arguments(options))
        except BaseException:
            self._end()
            raise

    def close(self) -> None:
        log = self._end()
        if status := self._watchdog.returncode:
            message = f"the private pilot ended with status {status}; its log ends:\n{log}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)

    def _end(self) -> str:
        """Returns the last lines of the log, which is deleted with the directory."""
        self._watchdog.terminate()
        with self._watchdog:  # closes its pipes, and waits
            pass
        log = ""
        with contextlib.suppress(OSError):
            log = Path(self.directory, "coordinator.log").read_text(errors="replace")
        shutil.rmtree(self.directory, ignore_errors=True)
        return "\n".join(log.splitlines()[-5:])
