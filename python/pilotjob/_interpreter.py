"""What a worker keeps running to serve calls: see docs/protocol.md.

It travels as text, behind the modules of this package that it imports, so a node needs only
cloudpickle.
"""

import contextlib
import functools
import io
import json
import mmap
import os
import pickle
import sys
import traceback
import weakref
from typing import IO, Any

from pilotjob._packing import (
    LEAST_VALUE_BYTES,
    UNPACKER,
    Buffer,
    boot_id,
    new_name,
    pack,
    read_value,
    reduce_special,
    result_prefix,
    write_value,
)
from pilotjob._shared_memory import check_unchanged
from pilotjob._unpacker import Unpacker

# Each mapping holds a descriptor. Further values are copied.
MOST_MAPPINGS = 128
PLAIN_TYPES = (int, float, str, bytes, bool)
RETURNED, RAISED, INITIALIZER_FAILED, PACKING_FAILED = range(4)


# Python 3.8 lacks functools.cache, and must get as far as reporting its version.
@functools.lru_cache(maxsize=1)
def result_pickler() -> Any:
    """Imports cloudpickle only once a result needs it."""
    import cloudpickle

    class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
        def reducer_override(self, target: Any) -> Any:
            # A call that returns its environment means the node's, and not the client's.
            if target is os.environ:
                return dict, (dict(target),)
            return reduce_special(target) or super().reducer_override(target)

    return Pickler


class NodeValues:
    """Finds the large values of calls, and delivers those of their results.

    On the client's own machine they are its files. Elsewhere they are in the node's cache, or the
    carrier fetches them. A value is mapped privately, so that no call sees another's changes.
    """

    def __init__(self) -> None:
        self.job = self.task = ""
        self._folder: str | None = None
        self._cache = os.environ.pop("PILOT_VALUE_CACHE", "")
        self._command = os.environ.pop("PILOT_VALUE_CARRIER", "").split("\n")
        self._environment = dict(os.environ)
        self._carrier: Any = None
        self._mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()

    def use_folder(self, folder: str | None, machine: str) -> None:
        self._folder = folder if machine == boot_id() else None

    def dump(self, value: object) -> bytes:
        if value is None or type(value) in PLAIN_TYPES:
            is_small = not isinstance(value, (str, bytes)) or len(value) < LEAST_VALUE_BYTES
            return pickle.dumps(value, 4) if is_small else pack(value, pickle.Pickler, self._keep)
        return pack(value, result_pickler(), self._keep)

    def dismiss_carrier(self) -> None:
        """A function must not find a child that it has not started."""
        if self._carrier is not None:
            carrier, self._carrier = self._carrier, None
            carrier.kill()
            carrier.communicate()

    def fetch(self, name: str, size: int) -> Buffer:
        with contextlib.suppress(FileNotFoundError, PermissionError):
            if self._folder is not None:
                return self._map(os.path.join(self._folder, name), size)
        with contextlib.suppress(FileNotFoundError):
            cached = os.path.join(self._cache, f"value-{name}")
            os.utime(cached)  # The cache evicts the oldest.
            return self._map(cached, size)
        return self._map(self._ask_carrier(f"get {self.job} {name} {size}"), size)

    def _map(self, path: str, size: int) -> Buffer:
        if len(self._mappings) >= MOST_MAPPINGS:
            return read_value(path, size)
        with open(path, "rb") as file:
            mapping = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY)
        self._mappings.add(mapping)
        return mapping

    def _keep(self, data: memoryview) -> str:
        name = result_prefix(int(self.job), int(self.task)) + new_name()
        if self._folder is not None and os.access(self._folder, os.W_OK):
            write_value(os.path.join(self._folder, name), data)
            return name
        import tempfile

        with tempfile.TemporaryFile() as file:
            file.write(data)
            file.flush()
            self._ask_carrier(f"put {self.job} {name} /proc/{os.getpid()}/fd/{file.fileno()}")
        return name

    def _ask_carrier(self, request: str) -> str:
        from subprocess import PIPE, Popen

        if self._carrier is None:
            self._carrier = Popen(
                self._command, 0, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=self._environment
            )
        with contextlib.suppress(BrokenPipeError):
            self._carrier.stdin.write(request.encode() + b"\n")
        reply: bytes = self._carrier.stdout.readline()
        if not reply:
            raise OSError(self._carrier.stderr.read().decode(errors="replace").strip())
        return reply.decode().strip()


def describe_failure(error: BaseException) -> bytes:
    """The traceback as text, and the exception apart, since that may not survive its journey."""
    frames = error.__traceback__
    text = "".join(traceback.format_exception(type(error), error, frames and frames.tb_next))
    with contextlib.suppress(Exception):
        pickled = io.BytesIO()
        result_pickler()(pickled).dump(error)
        return pickle.dumps((text, pickled.getvalue()), 4)
    with contextlib.suppress(Exception):  # it may be cloudpickle that is missing
        return pickle.dumps((text, pickle.dumps(error, 4)), 4)
    return pickle.dumps((text, b""), 4)


def read_function(path: str) -> tuple[str | None, str, bytes, bytes]:
    """Returns the folder of the client's values, its machine, the set-up and the function."""
    with open(path, "rb") as file:
        pickle.load(file)  # the text of this program
        folder, machine, set_up = pickle.load(file)
        return folder, machine, set_up, file.read()


def refuse_more_calls(answers: IO[bytes]) -> None:
    import socket

    with socket.socket(fileno=os.dup(answers.fileno())) as connection:
        connection.setblocking(True)  # A default timeout has changed that, for `answers` too.
        connection.shutdown(socket.SHUT_RD)


def serve(requests: IO[bytes]) -> None:
    client = json.loads(os.environ.pop("PILOT_PYTHON"))
    own_version = "{}.{}".format(*sys.version_info)
    if own_version == client["version"]:
        sys.path[:] = list(dict.fromkeys(client["path"] + sys.path))
    del os.environ["PILOT_RELOADS"]
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[attr-defined]
    values = NodeValues()
    unpacker = Unpacker(values.fetch)
    sys.modules[UNPACKER] = unpacker  # type: ignore[assignment]
    sys.modules["__main__"] = unpacker.main
    is_initialized = False
    answers = os.fdopen(os.dup(0), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    own_pid = os.getpid()
    home = os.open(".", os.O_PATH)

    for count, header in enumerate(requests, 1):
        size, key, path, job, task, attempt, life = header.decode().split()
        arguments = requests.read(int(size))
        os.environ["PILOT_JOB"] = values.job = job
        os.environ["PILOT_TASK"] = values.task = task
        os.environ["PILOT_ATTEMPT"] = attempt
        status = RAISED
        try:
            if own_version != client["version"]:
                raise RuntimeError(
                    f"the client has Python {client['version']}, and {sys.executable} on "
                    f"{os.uname().nodename} is Python {own_version}; functions need the same"
                )
            loaded = unpacker.kept.get(key)
            if loaded is None:
                folder, machine, packed_set_up, packed = read_function(path)
                if not is_initialized:
                    values.use_folder(folder, machine)
                    settings, pickled_initializer, assignments = unpacker.load(packed_set_up)
                    values.dismiss_carrier()
                    unpacker.adopt(settings)
                    unpacker.assigner.begin(assignments)
                    if pickled_initializer:
                        status = INITIALIZER_FAILED
                        unpacker.initialize(pickled_initializer)
                        status = RAISED
                        home = os.open(".", os.O_PATH)  # It may have chosen another.
                    del pickled_initializer
                    is_initialized = True
                loaded = unpacker.load_function(key, packed)
            os.fchdir(home)
            function = unpacker.function_of(*loaded)
            args, kwargs = unpacker.load(arguments)
            values.dismiss_carrier()
            versions = unpacker.tensors.versions()
            result = function(*args, **kwargs)
            check_unchanged(versions)
            status = PACKING_FAILED
            status, answer = RETURNED, values.dump(result) if os.getpid() == own_pid else b""
        except BaseException as error:
            answer = describe_failure(error)
        values.dismiss_carrier()
        # What the call has held is free by the time that the worker hears of its end.
        loaded = function = args = kwargs = result = None
        versions = []
        if os.getpid() != own_pid:  # the function has forked, and this is its child
            os._exit(status)
        for stream in (sys.stdout, sys.stderr):
            try:  # noqa: SIM105, since suppress() would be a tenth of an empty call
                stream.flush()
            except ValueError:  # The function has closed it.
                pass
        is_last = count == client["most_calls"]
        if is_last:
            refuse_more_calls(answers)
        answers.write(bytes([status]) + len(answer).to_bytes(8, "little"))
        answers.write(answer)
        answers.flush()
        arguments = answer = b""
        if life == "once" and status != RETURNED:
            os._exit(status)  # MPI_Finalize would wait for ranks that wait for this one
        if life == "once" or is_last:
            sys.exit(status)
