"""Tells whether a function has changed, in far less time than pickling it would take."""

import argparse
import collections
import contextlib
import dis
import functools
import gc
import operator
from collections.abc import Iterable
from types import CellType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from pilotjob._packing import CACHED_FUNCTION
from pilotjob._pickling import travels_by_value

MOST_OBJECTS = 2000
MOST_ITEMS = 256
MOST_BUFFER_BYTES = 4 << 10

_CONSTANTS = frozenset({int, float, complex, str, bytes, bool, type(None)})
_COLLECTIONS = (list, tuple, dict, set, frozenset, collections.deque)
_NAMESPACES = (SimpleNamespace, argparse.Namespace)
_BINDERS = (CellType, MethodType, functools.partial, classmethod, staticmethod, property)


@functools.lru_cache(maxsize=1024)
def _globals_of(code: CodeType) -> tuple[str, ...]:
    """Returns the names of the globals that the code reads, or that its nested functions do."""
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    names = {step.argval for step in dis.get_instructions(code) if step.opname in loads}
    nested = (_globals_of(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    return tuple(names.union(*nested))


def _is_looked_into(target: Any) -> bool:
    """A library's objects are not, since some change their caches when they are only read."""
    kind = type(target)
    if issubclass(kind, _COLLECTIONS):
        return len(target) <= MOST_ITEMS
    if issubclass(kind, type):
        return travels_by_value(target)
    is_record = issubclass(kind, _NAMESPACES) or hasattr(kind, "__dataclass_fields__")
    return is_record or issubclass(kind, _BINDERS) or travels_by_value(kind)


def _small_content(target: Any) -> bytes | None:
    with contextlib.suppress(Exception), memoryview(target) as view:
        if view.nbytes <= MOST_BUFFER_BYTES:
            return view.tobytes()
    return None


class Snapshot:
    """What a function's variables refer to, and in turn what its helpers, small collections, small
    arrays and the program's own objects hold. It misses a change inside any other object."""

    def __init__(self, function: object) -> None:
        self._globals: list[tuple[dict[str, object], tuple[str, ...]]] = []
        self._holders: list[object] = []
        self._buffers: list[object] = []
        # The nearest objects come first, so that the limit cuts off the furthest.
        queue = [function]
        seen: set[int] = set()
        for target in queue:
            if type(target) not in _CONSTANTS and id(target) not in seen:
                seen.add(id(target))
                queue += self._watch(target, has_room=len(queue) < MOST_OBJECTS)
        self._references = self._read_references()
        self._contents = list(map(_small_content, self._buffers))

    def is_current(self) -> bool:
        references = self._read_references()
        return (
            len(references) == len(self._references)
            and all(map(operator.is_, references, self._references))
            and list(map(_small_content, self._buffers)) == self._contents
        )

    def _watch(self, target: Any, has_room: bool) -> Iterable[object]:
        """Returns the objects that it leads to."""
        if type(target) is FunctionType:
            return self._watch_function(target) if travels_by_value(target) else ()
        if type(target) is CACHED_FUNCTION:
            return [target.__wrapped__]
        if has_room and _is_looked_into(target):
            self._holders.append(target)
            return gc.get_referents(target)
        if _small_content(target) is not None:
            self._buffers.append(target)
        return ()

    def _watch_function(self, function: FunctionType) -> Iterable[object]:
        names = _globals_of(function.__code__)
        self._globals.append((function.__globals__, names))
        self._holders.append(function)
        bound = function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function)
        return [*map(function.__globals__.get, names), *bound]

    def _read_references(self) -> list[object]:
        references = gc.get_referents(*self._holders)
        for variables, names in self._globals:
            references += map(variables.get, names)
        return references
