"""The protocol's messages. protocol.bin describes them for any version of Protobuf."""

import re
from collections.abc import Iterable, Iterator
from importlib import resources
from typing import Any, SupportsIndex

from google.protobuf import descriptor_pb2, message_factory

Message = Any

_files = descriptor_pb2.FileDescriptorSet.FromString(
    resources.files("pilotjob").joinpath("protocol.bin").read_bytes()
)
_classes: dict[str, Any] = message_factory.GetMessages(_files.file)

CallContext = _classes["pilot.wire.CallContext"]
JobSpec = _classes["pilot.wire.JobSpec"]
Reply = _classes["pilot.wire.Reply"]
Request = _classes["pilot.wire.Request"]
Submit = _classes["pilot.wire.Submit"]
Selector = _classes["pilot.wire.Selector"]

STATES = ("waiting", "running", "succeeded", "failed", "cancelled")
WAITING, RUNNING, SUCCEEDED, FAILED, CANCELLED = range(5)
STDOUT, STDERR, RESULT = range(3)


# Some tasks of a job: 42, "3-5,9", or numbers such as range(3, 6). None stands for all.
Tasks = int | str | Iterable[int] | None


def version_of(request: Message) -> int:
    """Returns the version of the protocol that a request needs: see proto/request_version.h."""
    return 2 if request.WhichOneof("kind") in ("submit", "submit_many", "retry") else 1


def select(job: int, task: Tasks = None) -> Message:
    if task is None:
        return Selector(first=job, last=job)
    if isinstance(task, SupportsIndex) and not isinstance(task, Iterable):
        return Selector(kind=Selector.TASK, first=job, last=job, task=task)
    numbers = [{"first": first, "last": last} for first, last in _bounds_of(task)]
    if not numbers:
        raise ValueError("no task is named")
    return Selector(kind=Selector.TASKS, first=job, last=job, numbers=numbers)


def spell(job: int, task: Tasks = None) -> str:
    """Returns the same selector for the command line."""
    selector = select(job, task)
    if selector.kind == Selector.TASK:
        return f"{job}.{selector.task}"
    numbers = ",".join(f"{part.first}-{part.last}" for part in selector.numbers)
    return f"{job}.{numbers}" if numbers else str(job)


def _bounds_of(tasks: str | Iterable[int]) -> Iterator[tuple[int, int]]:
    if isinstance(tasks, range) and tasks and tasks.step == 1:
        yield tasks[0], tasks[-1]
    elif not isinstance(tasks, str):
        yield from ((number, number) for number in tasks)
    else:
        for part in tasks.split(","):
            found = re.fullmatch("([0-9]+)(?:-([0-9]+))?", part)
            if not found:
                raise ValueError(f"{tasks!r} names no tasks; write 42, or 3-5,9")
            first, last = int(found[1]), int(found[2] or found[1])
            if last < first:
                raise ValueError(f"the tasks {part!r} run backwards")
            yield first, last
