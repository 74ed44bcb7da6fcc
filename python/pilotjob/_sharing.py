"""Pickles what a program shares with its other processes: see _shared_memory.py."""

import contextlib
import functools
import mmap
import os
import sys
from typing import Any

from pilotjob._packing import OnNode, boot_id

File = tuple[str, int, str]  # a path, its inode, and the machine

_own_machine = functools.cache(boot_id)


class WithSharedFiles:
    """Stands for its content, as the whole of a pickle or its last part. From there on, a writable
    numpy.memmap stays the same file."""

    def __init__(self, content: object) -> None:
        self.content = content


def _mapping_of(array: Any) -> Any:
    """Returns the numpy.memmap that has mapped the array's memory, or None."""
    while array is not None and type(getattr(array, "base", None)) is not mmap.mmap:
        array = getattr(array, "base", None)
    return array if hasattr(array, "filename") else None


def _has_its_name(mapping: Any) -> bool:
    """Whether the file has a name, and has not been deleted or replaced since it was mapped."""
    with open("/proc/self/maps", "rb") as maps, contextlib.suppress(OSError):
        for line in maps if mapping.filename else ():
            addresses, *_, path = line.rstrip(b"\n").split(maxsplit=5)
            if mapping.ctypes.data < int(addresses.partition(b"-")[2], 16):
                return os.path.samefile(path, mapping.filename)
    return False


def _flushed_file_of(mapping: Any) -> File | None:
    if not _has_its_name(mapping):
        return None
    mapping.flush()
    path = os.fspath(mapping.filename)
    return path, os.stat(path).st_ino, _own_machine()


def reduce_array(files: dict[int, File | None], array: Any) -> Any:
    """Returns None unless the array is a view of a numpy.memmap. `files` remembers the mappings of
    one pickle, by their ids."""
    mapping = _mapping_of(array)
    if mapping is None:
        return None
    is_shared = array.flags.writeable and mapping.mode != "c"
    if is_shared and id(mapping) not in files:
        files[id(mapping)] = _flushed_file_of(mapping)
    file = files[id(mapping)] if is_shared else None
    if file is None:
        # Unlike a memmap, a plain array is pickled as a buffer, and so is stored only once.
        make, args, *state = sys.modules["numpy"].asarray(array).__reduce_ex__(5)
        return OnNode("copy_array"), (make, args, state, type(array), not is_shared)
    offset = array.ctypes.data - mapping.ctypes.data + mapping.offset
    layout = {"shape": array.shape, "dtype": array.dtype, "strides": array.strides}
    return OnNode("open_array"), (*file, type(array), {**layout, "offset": offset})


def reduce_tensor(tensor: Any) -> Any:
    """Returns None unless the tensor is in shared memory."""
    is_dense = tensor.layout == sys.modules["torch"].strided
    if is_dense and tensor.device.type == "cpu" and tensor.is_shared():
        return OnNode("shared_tensor"), tensor.__reduce_ex__(5)[:2]
    return None
