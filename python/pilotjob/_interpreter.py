"""What a worker keeps running to serve calls: see docs/protocol.md.

It travels as text, so a node needs cloudpickle and no more of this package.
"""

import contextlib
import json
import os
import pickle
import sys
import traceback
from typing import Any

MOST_FUNCTIONS = 64
PLAIN_TYPES = (int, float, str, bytes, bool)


def dumps(value: object) -> bytes:
    if value is None or type(value) in PLAIN_TYPES:
        return pickle.dumps(value, 4)
    import cloudpickle

    return bytes(cloudpickle.dumps(value))


def describe_failure(error: BaseException) -> bytes:
    """The traceback as text, and the exception apart, since that may not survive its journey."""
    frames = error.__traceback__
    text = "".join(traceback.format_exception(type(error), error, frames and frames.tb_next))
    with contextlib.suppress(Exception):
        return pickle.dumps((text, dumps(error)), 4)
    with contextlib.suppress(Exception):  # it may be cloudpickle that is missing
        return pickle.dumps((text, pickle.dumps(error, 4)), 4)
    return pickle.dumps((text, b""), 4)


def serve() -> None:
    client = json.loads(os.environ.pop("PILOT_PYTHON"))
    own_version = "{}.{}".format(*sys.version_info)
    if own_version == client["version"]:
        sys.path[:] = list(dict.fromkeys(client["path"] + sys.path))
    requests = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(0), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    functions: dict[str, Any] = {}
    own_pid = os.getpid()
    home = os.open(".", os.O_PATH)

    for header in requests:
        size, key, path, job, task, attempt, life = header.decode().split()
        arguments = requests.read(int(size))
        os.environ.update(PILOT_JOB=job, PILOT_TASK=task, PILOT_ATTEMPT=attempt)
        try:
            if own_version != client["version"]:
                raise RuntimeError(
                    f"the client has Python {client['version']}, and {sys.executable} on "
                    f"{os.uname().nodename} is Python {own_version}; functions need the same"
                )
            if key not in functions:
                if len(functions) == MOST_FUNCTIONS:
                    del functions[next(iter(functions))]
                with open(path, "rb") as file:
                    functions[key] = pickle.load(file)
            os.fchdir(home)
            args, kwargs = pickle.loads(arguments)
            status, answer = 0, dumps(functions[key](*args, **kwargs))
        except BaseException as error:
            status, answer = 1, describe_failure(error)
        if os.getpid() != own_pid:  # the function has forked, and this is its child
            os._exit(status)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(ValueError):  # the function has closed it
                stream.flush()
        answers.write(bytes([status]) + len(answer).to_bytes(8, "little"))
        answers.write(answer)
        answers.flush()
        args = kwargs = None
        arguments = answer = b""
        if life == "once" and status != 0:
            os._exit(status)  # MPI_Finalize would wait for ranks that wait for this one
        if life == "once":
            return


if __name__ == "__main__":
    serve()
