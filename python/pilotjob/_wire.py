"""The protocol's messages. protocol.bin describes them for any version of Protobuf."""

from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

PROTOCOL = 1
Message = Any

_files = descriptor_pb2.FileDescriptorSet.FromString(
    resources.files("pilotjob").joinpath("protocol.bin").read_bytes()
)
_classes: dict[str, Any] = message_factory.GetMessages(_files.file)

CallContext = _classes["pilot.wire.CallContext"]
JobSpec = _classes["pilot.wire.JobSpec"]
Reply = _classes["pilot.wire.Reply"]
Request = _classes["pilot.wire.Request"]
Selector = _classes["pilot.wire.Selector"]

STATES = ("waiting", "running", "succeeded", "failed", "cancelled")
WAITING, RUNNING, SUCCEEDED, FAILED, CANCELLED = range(5)
STDOUT, STDERR, RESULT = range(3)


def select(job: int, task: int | None = None) -> Message:
    if task is None:
        return Selector(first=job, last=job)
    return Selector(kind=Selector.TASK, first=job, last=job, task=task)
