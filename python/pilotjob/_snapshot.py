"""Tells whether a function has changed, in far less time than pickling it would take."""

import argparse
import collections
import contextlib
import datetime
import dis
import functools
import gc
import operator
import re
from logging import Logger
from pathlib import PosixPath
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    GenericAlias,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
    UnionType,
)
from typing import Any

from pilotjob._packing import CACHED_FUNCTION
from pilotjob._pickling import travels_by_value
from pilotjob._values import Stored

MOST_WATCHED = 500
MOST_ITEMS = 256
MOST_BUFFER_BYTES = 4 << 10

_COLLECTIONS = (list, tuple, dict, set, frozenset, collections.deque)
_NAMESPACES = (SimpleNamespace, argparse.Namespace)
_BINDERS = (
    *(CellType, MethodType, BuiltinFunctionType, functools.partial),
    *(classmethod, staticmethod, property),
)
# The pickles of these never change. The later ones are what classes are made of.
_CONSTANTS = frozenset(
    {
        *(int, float, complex, bool, str, bytes, range, object, type(None), type(...)),
        *(re.Pattern, PosixPath, datetime.date, datetime.datetime, datetime.timedelta, Stored),
        *(CodeType, GenericAlias, UnionType, GetSetDescriptorType, MemberDescriptorType),
    }
)
_MODULES_OF_CONSTANTS = ("typing", "dataclasses", "_abc")


@functools.lru_cache(maxsize=1024)
def _globals_of(code: CodeType) -> tuple[str, ...]:
    """Returns the names of the globals that the code reads, or that its nested functions do."""
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    names = {step.argval for step in dis.get_instructions(code) if step.opname in loads}
    nested = (_globals_of(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    return tuple(names.union(*nested))


def _parts_of(target: Any) -> list[object]:
    """Returns the objects that it refers to."""
    kind = type(target)
    if kind is FunctionType:
        bound = target.__closure__, target.__defaults__, target.__kwdefaults__, vars(target)
        variables = map(target.__globals__.get, _globals_of(target.__code__))
        return [target.__code__, target.__name__, target.__doc__, *bound, *variables]
    if kind is CACHED_FUNCTION:
        return [target.__wrapped__]
    # The collector leaves out keys that are strings.
    return [*gc.get_referents(target), *(dict.keys(target) if issubclass(kind, dict) else ())]


def _is_looked_into(target: Any) -> bool:
    """A library's objects are not, since some change their caches when they are only read."""
    kind = type(target)
    if issubclass(kind, (FunctionType, CACHED_FUNCTION, type)):
        return travels_by_value(target)
    if issubclass(kind, _COLLECTIONS):
        return len(target) <= MOST_ITEMS
    is_record = issubclass(kind, _NAMESPACES) or hasattr(kind, "__dataclass_fields__")
    return is_record or issubclass(kind, _BINDERS) or travels_by_value(kind)


def _is_seen_whole(kind: type) -> bool:
    """Whether _parts_of() gives all the state of such an object. Of an instance it may miss the
    names of attributes, and whatever a base class keeps in C."""
    return kind in (*_COLLECTIONS, *_BINDERS, FunctionType) or issubclass(kind, type)


def _is_constant(target: Any) -> bool:
    """Whether an object that is not looked into always has the same pickle."""
    kind = type(target)
    if issubclass(kind, ModuleType):
        return not travels_by_value(target)
    is_named = issubclass(kind, (FunctionType, CACHED_FUNCTION, type, Logger))
    return is_named or kind in _CONSTANTS or kind.__module__ in _MODULES_OF_CONSTANTS


def _small_content(target: Any) -> bytes | None:
    with contextlib.suppress(Exception), memoryview(target) as view:
        if view.nbytes <= MOST_BUFFER_BYTES:
            return view.tobytes()
    return None


class Snapshot:
    """What a function's variables refer to, and in turn what its helpers, small collections, small
    arrays and the program's own objects hold. Unless it `is_complete`, it can miss a change."""

    def __init__(self, function: object) -> None:
        self.is_complete = True
        self._holders: list[tuple[object, list[object]]] = []
        self._buffers: list[tuple[object, bytes]] = []
        # The nearest objects come first, so that the limit cuts off the furthest.
        queue = [function]
        seen: set[int] = set()
        for target in queue:
            if len(self._holders) + len(self._buffers) == MOST_WATCHED:
                self.is_complete = False
                break
            if type(target) not in (int, float, str) and id(target) not in seen:
                seen.add(id(target))
                queue += self._watch(target)

    def is_current(self) -> bool:
        for holder, before in self._holders:
            now = _parts_of(holder)
            if len(now) != len(before) or not all(map(operator.is_, now, before)):
                return False
        return all(_small_content(buffer) == before for buffer, before in self._buffers)

    def _watch(self, target: Any) -> list[object]:
        """Returns the objects that it leads to."""
        if _is_looked_into(target):
            self._holders.append((target, _parts_of(target)))
            self.is_complete &= _is_seen_whole(type(target))
            return self._holders[-1][1]
        if not _is_constant(target):
            self.is_complete = False
            if (content := _small_content(target)) is not None:
                self._buffers.append((target, content))
        return []
