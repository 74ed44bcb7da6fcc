"""Tells whether a function has changed, in far less time than pickling it would take."""

import collections
import dataclasses
import datetime
import dis
import functools
import gc
import itertools
import operator
import re
import sys
import typing
from logging import Logger
from pathlib import PosixPath
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    GenericAlias,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    UnionType,
)
from typing import Any, TypeVar

import cloudpickle

from pilotjob._packing import CACHED_FUNCTION, annotations_of
from pilotjob._pickling import asks_for_subclasses, has_name, names_in_strings, travels_by_value
from pilotjob._values import Stored

MOST_WATCHED = 500
MOST_ITEMS = 256

_DEFINITIONS = (FunctionType, CACHED_FUNCTION, type)
_COLLECTIONS = (list, tuple, dict, set, frozenset, collections.deque)
_TYPE_ALIAS = getattr(typing, "TypeAliasType", None)  # It is new in Python 3.12.
_BINDERS = (
    *(CellType, MethodType, BuiltinFunctionType, functools.partial),
    *(classmethod, staticmethod, property, MappingProxyType),
    *(GenericAlias, UnionType, _TYPE_ALIAS, TypeVar, dataclasses.Field, dataclasses.InitVar),
)
# The pickles of these never change. The later ones are what classes are made of.
_CONSTANTS = frozenset(
    {
        *(int, float, complex, bool, str, bytes, range, object, type(None), type(...)),
        *(re.Pattern, PosixPath, datetime.date, datetime.datetime, datetime.timedelta, Stored),
        *(CodeType, GetSetDescriptorType, MemberDescriptorType),
    }
)
_MODULES_OF_CONSTANTS = ("typing", "dataclasses")
_UNDEFINED = object()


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
        code = target.__code__
        bound = target.__closure__, target.__defaults__, target.__kwdefaults__, vars(target)
        names = *_globals_of(code), *names_in_strings(target)
        variables = map(target.__globals__.get, names, itertools.repeat(_UNDEFINED))
        # An annotation brings its class along, and that copy also serves the arguments.
        types = annotations_of(target).values()
        return [code, target.__name__, target.__doc__, *bound, *variables, *types]
    if kind is CACHED_FUNCTION:
        return [vars(target)]
    if kind is _TYPE_ALIAS:
        return [target.__value__]
    # The collector leaves out keys that are strings.
    return [*gc.get_referents(target), *(target if kind is dict else ())]


def _is_looked_into(target: Any) -> bool:
    """Whether _parts_of() gives all that is pickled of it, and quickly. Of an instance it may miss
    the names of attributes, and whatever a base class keeps in C."""
    kind = type(target)
    if issubclass(kind, _DEFINITIONS):
        return travels_by_value(target)
    if kind in _COLLECTIONS:
        return len(target) <= MOST_ITEMS
    return kind in _BINDERS or (kind.__module__ == "typing" and hasattr(target, "__origin__"))


def _is_constant(target: Any) -> bool:
    """Whether an object that is not looked into always has the same pickle."""
    kind = type(target)
    if issubclass(kind, ModuleType):
        return not travels_by_value(target)
    is_named = issubclass(kind, (*_DEFINITIONS, Logger))
    return is_named or kind in _CONSTANTS or kind.__module__ in _MODULES_OF_CONSTANTS


def _state_of_modules() -> tuple[int, set[str]]:
    """cloudpickle names the submodules that are imported, and sends registered modules whole."""
    return len(sys.modules), cloudpickle.list_registry_pickle_by_value()


class Snapshot:
    """What a function's variables refer to, and in turn what its helpers, its classes and its small
    collections hold. It `is_complete` if all else that those lead to is constant."""

    def __init__(self, function: object) -> None:
        self._holders: list[tuple[object, list[object]]] = []
        self._named: list[object] = []  # These are pickled by name, for as long as they have it.
        self._modules = _state_of_modules()
        self.is_complete = self._watch(function)

    def is_current(self) -> bool:
        """Whether the function is certain to have the same pickle as it had then."""
        if not self.is_complete or self._modules != _state_of_modules():
            return False
        if self._named and not all(map(has_name, self._named)):
            return False
        for holder, before in self._holders:
            now = _parts_of(holder)
            if len(now) != len(before) or not all(map(operator.is_, now, before)):
                return False
        return True

    def _watch(self, function: object) -> bool:
        queue = [function]
        seen: set[int] = set()
        for target in queue:
            if type(target) in (int, float, str) or id(target) in seen:
                continue
            seen.add(id(target))
            if type(target) is CodeType and asks_for_subclasses(target):
                return False
            if _is_looked_into(target):
                if len(self._holders) == MOST_WATCHED:
                    return False
                self._holders.append((target, _parts_of(target)))
                queue += self._holders[-1][1]
                # Its name decides whether calls share what is bound to it.
                is_bound = type(target) is FunctionType and (
                    target.__defaults__ or target.__closure__
                )
                if is_bound and has_name(target):
                    self._named.append(target)
            elif not _is_constant(target):
                return False
            elif issubclass(type(target), _DEFINITIONS) and has_name(target):
                self._named.append(target)
        return True
