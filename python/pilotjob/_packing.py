"""Pickles whose large parts travel apart, as named values: see docs/protocol.md.

This travels as text, in front of _interpreter.py.
"""

# A node with an older Python must get as far as saying so.
from __future__ import annotations

import contextlib
import functools
import importlib
import io
import mmap
import os
import pickle
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

LEAST_VALUE_BYTES = 256 << 10
HUGE_PAGE_BYTES = 2 << 20
# No pickle begins with this.
ENVELOPE = b"\0"
# In an interpreter, this module has what pickles call to unpack handles and functions.
UNPACKER = "_pilotjob_unpacker"
# This is the type of what functools.cache and lru_cache return.
CACHED_FUNCTION = type(functools.lru_cache()(int))
# Each process has its own of these. After `from random import random`, a copy would give every
# interpreter the same numbers, and dataclasses would take a copy of MISSING for a default.
# Each is a module and a name in it, under the name of its type.
OBJECTS_OF_PROCESS = {
    "Random": ("random", "_inst"),
    "RandomState": ("numpy.random.mtrand", "_rand"),
    "_Environ": ("os", "environ"),
    "MPContext": ("mpmath", "mp"),
    "_MISSING_TYPE": ("dataclasses", "MISSING"),
}

Buffer = Any
if TYPE_CHECKING:
    Reference = tuple[str, int]  # a value's name and size


class _Packer:
    """The file of a pickler, which writes a large string by itself, and all else in frames."""

    def __init__(self, keep: Callable[[memoryview], str]) -> None:
        self._keep = keep
        self._run: list[Buffer] = []
        self._pieces: list[bytes | Reference] = []
        self._buffers: list[Reference] = []

    def write(self, data: Buffer) -> None:
        view = pickle.PickleBuffer(data).raw()
        if len(view) < LEAST_VALUE_BYTES:
            self._run.append(view)
        else:
            self._end_run()
            self._pieces.append((self._keep(view), len(view)))

    def stays_inside(self, buffer: pickle.PickleBuffer) -> bool:
        view = buffer.raw()
        if len(view) < LEAST_VALUE_BYTES:
            return True
        self._buffers.append((self._keep(view), len(view)))
        return False

    def _end_run(self) -> None:
        # The last frame stays apart, so that a long list is the same value whatever follows it.
        last = bytes(self._run.pop()) if self._run else b""
        rest = b"".join(self._run)
        self._run.clear()
        if len(rest) < LEAST_VALUE_BYTES:
            self._pieces.append(rest + last)
        else:
            self._pieces += [(self._keep(memoryview(rest)), len(rest)), last]

    def finish(self) -> bytes:
        self._end_run()
        if len(self._pieces) == 1 and not self._buffers and isinstance(self._pieces[0], bytes):
            return self._pieces[0]
        return ENVELOPE + pickle.dumps((self._pieces, self._buffers))


def pack(value: object, pickler: Any, keep: Callable[[memoryview], str]) -> bytes:
    """Returns a pickle, or an envelope if that has large parts. `keep` stores and names each."""
    packer = _Packer(keep)
    pickler(packer, protocol=5, buffer_callback=packer.stays_inside).dump(value)
    return packer.finish()


def references_in(packed: bytes) -> list[Reference]:
    if not packed.startswith(ENVELOPE):
        return []
    pieces, buffers = pickle.loads(packed[1:])
    return [piece for piece in pieces if not isinstance(piece, bytes)] + list(buffers)


def unpack(
    packed: bytes, fetch: Callable[[str, int], Buffer], loads: Callable[..., Any] = pickle.loads
) -> Any:
    """`fetch` gives a value as a buffer that the result may keep, and change."""
    if not packed.startswith(ENVELOPE):
        return loads(packed)
    pieces, buffers = pickle.loads(packed[1:])
    stream = b"".join([piece if isinstance(piece, bytes) else fetch(*piece) for piece in pieces])
    return loads(stream, buffers=[fetch(*reference) for reference in buffers])


def annotations_of(target: Any) -> dict[str, Any]:
    """From Python 3.14 on, they are evaluated only now, and may name what is never imported."""
    try:
        return target.__annotations__  # type: ignore[no-any-return]
    except Exception:
        library = importlib.import_module("annotationlib")
        return dict(library.get_annotations(target, format=library.Format.STRING))


def unbound_copy(function: types.FunctionType) -> types.FunctionType:
    """It has the same code and globals, but empty cells, and no defaults or attributes."""
    return copy_with(function, tuple([types.CellType() for _ in function.__code__.co_freevars]))


def copy_with(function: types.FunctionType, cells: Any) -> types.FunctionType:
    copy = types.FunctionType(function.__code__, function.__globals__, None, None, cells)
    for name in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(copy, name, getattr(function, name))
    copy.__annotations__ = annotations_of(function)
    return copy


class ImportedModule:
    """Stands in a pickle for the module of this name."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self._name,)


class OnNode:
    """Stands in a pickle for a method of the interpreter's Unpacker."""

    def __init__(self, method: str) -> None:
        self._method = method

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (ImportedModule(UNPACKER), self._method)

    def __call__(self, *args: object) -> NoReturn:
        """A pickler insists that this can be called."""
        raise TypeError("this runs only on a node")


class _CacheDecorator:
    """Stands in a pickle for what functools.lru_cache() returns."""

    def __init__(self, maxsize: int | None, typed: bool) -> None:
        self._parameters = maxsize, typed

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.lru_cache, self._parameters

    def __call__(self, function: Any) -> Any:
        return functools.lru_cache(*self._parameters)(function)


def _reduce_cached(function: Any) -> Any:
    """Pickles a cached function that cannot be imported by value, and without its cache."""
    found: Any = sys.modules.get(function.__module__)
    for name in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    if found is function and function.__module__ != "__main__":
        return function.__qualname__
    standard: tuple[str, ...] = (*functools.WRAPPER_ASSIGNMENTS, "__wrapped__", "cache_parameters")
    # The decorator copies these from a class that it wraps, and they cannot be pickled.
    standard += ("_abc_impl", "__dict__", "__weakref__")
    own = {name: value for name, value in vars(function).items() if name not in standard}
    return _CacheDecorator(**function.cache_parameters()), (function.__wrapped__,), own


def reduce_special(target: Any) -> Any:
    """Reduces what cloudpickle would get wrong, and returns None for all else."""
    kind = type(target)
    if kind.__name__ in OBJECTS_OF_PROCESS:
        module, name = OBJECTS_OF_PROCESS[kind.__name__]
        if target is getattr(sys.modules.get(module), name, None):
            return getattr, (ImportedModule(module), name)
    # dataclasses compares these by identity, and cloudpickle 2 copies them.
    if kind.__name__ == "_FIELD_BASE" and kind.__module__ == "dataclasses":
        return getattr, (ImportedModule("dataclasses"), target.name)
    # The statement `type X = ...` makes this, and it would travel by its name alone.
    if kind.__name__ == "TypeAliasType" and target.__module__ == "__main__":
        make = functools.partial(kind, type_params=target.__type_params__)
        return make, (target.__name__, target.__value__)
    # From Python 3.14 on, this would take all the globals of its module along.
    if kind.__name__ == "ForwardRef" and kind.__module__ == "annotationlib":
        return kind, (target.__forward_arg__,)
    if issubclass(kind, types.ModuleType) and kind is not types.ModuleType:
        name = getattr(target, "__name__", "")
        return ImportedModule(name).__reduce__() if sys.modules.get(name) is target else None
    if kind is functools.cached_property:  # Before Python 3.12 it holds a lock.
        return kind, (target.func,), {"attrname": target.attrname}
    return _reduce_cached(target) if kind is CACHED_FUNCTION else None


class _Unpickler(pickle.Unpickler):
    set_state: Callable[..., Any]

    def find_class(self, module: str, name: str) -> Any:
        step, set_state = super().find_class(module, name), self.set_state
        if "cloudpickle" not in module:
            return step
        if name in ("_function_setstate", "_class_setstate"):
            return lambda target, state: set_state(step, target, state)
        if name in ("_make_skeleton_class", "_make_skeleton_enum"):
            # cloudpickle would first make a class to throw away, which its base may register.
            known = step.__globals__["_DYNAMIC_CLASS_TRACKER_BY_ID"]
            return lambda *args: known[args[-2]] if args[-2] in known else step(*args)
        return step


def load_pickle(
    set_state: Callable[..., Any], pickled: bytes, buffers: list[Buffer] | None = None
) -> Any:
    """A function or a class that comes by value is made empty, and then given its state.
    `set_state` is called in place of that step of cloudpickle, with the step and its arguments."""
    if b"_setstate" not in pickled:
        return pickle.loads(pickled, buffers=buffers)
    unpickler = _Unpickler(io.BytesIO(pickled), buffers=buffers)
    unpickler.set_state = set_state
    return unpickler.load()


def new_buffer(size: int) -> Buffer:
    """Huge pages fill several times as fast as those of a bytearray."""
    if size < HUGE_PAGE_BYTES:
        return bytearray(size)
    buffer = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    with contextlib.suppress(AttributeError, OSError):
        buffer.madvise(mmap.MADV_HUGEPAGE)
    return buffer


def read_value(path: str, size: int) -> Buffer:
    buffer = new_buffer(size)
    with open(path, "rb") as file:
        if file.readinto(buffer) != size:
            raise OSError(f"{path} has been cut short")
    return buffer


def write_value(path: str, data: Buffer) -> None:
    """No one knows the name yet, so no one can see half of it."""
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(data)
    except OSError as error:
        with contextlib.suppress(OSError):
            os.unlink(path)
        raise OSError(error.errno, f"cannot store a large value: {error.strerror}", path) from None


def new_name() -> str:
    return os.urandom(16).hex()


def result_prefix(job: int, task: int) -> str:
    """Begins the name of each part of a call's results, so that those can be removed even if the
    answer that names them never comes."""
    return f"{job:016x}{task:08x}"


def boot_id() -> str:
    """Tells this machine from all others."""
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read()
