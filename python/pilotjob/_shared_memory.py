"""Gives a call the memory that its client shares, or else keeps it from losing writes in silence.

This travels as text, in front of _interpreter.py. _sharing.py is the client's side.
"""

from __future__ import annotations

import os
import weakref
from typing import Any

from pilotjob._packing import boot_id


def open_array(path: str, inode: int, machine: str, kind: type, layout: dict[str, Any]) -> Any:
    """Two machines that write to one page of a file lose each other's writes, so only the client's
    own may write."""
    import numpy

    if not os.path.exists(path) or os.stat(path).st_ino != inode:
        raise FileNotFoundError(
            f"{os.uname().nodename} does not have the file {path} of a writable numpy.memmap; "
            "with mode='r' its content is sent"
        )
    file = numpy.memmap(path, mode="r+" if machine == boot_id() else "r")
    array = numpy.ndarray.__new__(kind, buffer=file, **layout)
    if isinstance(array, numpy.memmap):
        vars(array).update(vars(file), offset=layout["offset"])
    return array


def copy_array(make: Any, args: Any, state: list[Any], kind: type, may_write: bool) -> Any:
    array = make(*args)
    for each in state:
        array.__setstate__(each)
    array = array.view(kind)
    array.flags.writeable = array.flags.writeable and may_write
    return array


class SharedTensors:
    """The copies of tensors that the client has in shared memory."""

    def __init__(self) -> None:
        self._copies: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def make(self, make: Any, args: Any) -> Any:
        tensor = make(*args)
        self._copies[id(tensor)] = tensor
        return tensor

    def versions(self) -> list[tuple[Any, int]]:
        """torch counts the writes to each tensor."""
        return [(each, each._version) for each in self._copies.values()] if self._copies else []


def check_unchanged(versions: list[tuple[Any, int]]) -> None:
    for tensor, version in versions:
        if tensor._version != version:
            raise RuntimeError(
                "the call has changed a tensor in shared memory, such as a DataLoader's batch, of "
                "which it has only a copy; return the change, or pass a clone()"
            )
