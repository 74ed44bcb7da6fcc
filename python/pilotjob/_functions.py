"""Divides what a call runs into definitions, which an interpreter keeps, and what is bound to them,
of which each call gets a copy.

A definition is a function or a class that has a name in its module, or the code and the globals of
any other function. Like an imported module, it may hold state from call to call. Everything else is
as much the call's own as its arguments are: the arguments of a partial, the object of a method, a
callable object, and the cells and defaults of a local function.
"""

import contextlib
import functools
import operator
import pickle
import re
import sys
import zlib
from importlib import resources
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

from pilotjob._backlog import Backlog
from pilotjob._packing import CACHED_FUNCTION, boot_id, unbound_copy
from pilotjob._pickling import Pickler
from pilotjob._values import OnNode, Packed, Value, Values


class Function(NamedTuple):
    name: str
    pickled: bytes


def _has_name(target: Any) -> bool:
    with contextlib.suppress(AttributeError, KeyError, TypeError):
        return operator.attrgetter(target.__qualname__)(sys.modules[target.__module__]) is target
    return False


def _is_definition(target: object) -> bool:
    if type(target) is FunctionType:
        binds = target.__closure__ or target.__defaults__ or target.__kwdefaults__ or vars(target)
        return not binds or _has_name(target)
    kinds = type, BuiltinFunctionType, CACHED_FUNCTION
    return issubclass(type(target), kinds) and _has_name(target)


def _cells_of(function: FunctionType) -> dict[int, object]:
    """Returns the contents by position. A variable that is not assigned yet has none."""
    cells = {}
    for position, cell in enumerate(function.__closure__ or ()):
        with contextlib.suppress(ValueError):
            cells[position] = cell.cell_contents
    return cells


class _Divider(Pickler):
    """Adds to `definitions` those that travel by value, and pickles only their positions there."""

    def __init__(self, definitions: list[object], *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._definitions = definitions

    def reducer_override(self, target: Any) -> Any:
        if type(target) is object:  # A sentinel must stay the one that the globals hold.
            return OnNode("definition"), (self._add(target),)
        if type(target) is FunctionType and not _is_definition(target):
            return self._reduce_local(target)
        reduced = super().reducer_override(target)
        if not isinstance(reduced, tuple) or not _is_definition(target):
            return reduced
        return OnNode("definition"), (self._add(target),)

    def _reduce_local(self, function: FunctionType) -> tuple[Any, ...]:
        cells = _cells_of(function)
        unbound = unbound_copy(function)
        # cloudpickle looks among the cells for packages whose submodules the code needs.
        for position, cell in enumerate(unbound.__closure__ or ()):
            if type(cells.get(position)) is ModuleType:
                cell.cell_contents = cells[position]
        state = cells, function.__defaults__, function.__kwdefaults__, vars(function)
        return OnNode("local_function"), (self._add(unbound),), state, None, None, OnNode("bind")

    def _add(self, definition: object) -> int:
        self._definitions.append(definition)
        return len(self._definitions) - 1


def _divide(function: object, values: Values, backlog: Backlog) -> Packed:
    """Packs the list of definitions, and the rest. With no rest, the function is in the list."""
    definitions: list[object] = []
    if _is_definition(function):
        definitions.append(function)
        rest = Packed(b"", [])
    else:
        rest = values.pack(function, backlog, functools.partial(_Divider, definitions))
    kept = values.pack(definitions, backlog)
    return Packed(pickle.dumps((kept.data, rest.data)), kept.values + rest.values)


@functools.cache
def _pickled_interpreter() -> bytes:
    files = resources.files("pilotjob")
    own = files.joinpath("_interpreter.py").read_text()
    own = re.sub(r"from pilotjob._packing import \(.*?\)", "", own, count=1, flags=re.DOTALL)
    return pickle.dumps(zlib.compress((files.joinpath("_packing.py").read_text() + own).encode()))


class FunctionPacker:
    """Makes the file that interpreters read. It begins with a preamble, which holds their own code
    and the executor's initializer."""

    def __init__(self, values: Values, initializer: bytes) -> None:
        self._values = values
        self._initializer = initializer
        self._preamble: Packed | None = None

    def distrust(self) -> None:
        """The lease may have expired, so that the initializer's values must be stored afresh."""
        self._preamble = None

    def pack(self, function: object) -> tuple[Function, list[Value]]:
        """Returns the file, and the values that it names."""
        if isinstance(function, Function):  # Its call is back from the courier.
            return function, []
        backlog = Backlog()
        if self._preamble is None:
            initializer, values = self._values.pack(self._initializer, backlog)
            folder = self._values.store.folder
            fields = pickle.dumps((folder, boot_id() if folder else "", initializer))
            self._preamble = Packed(_pickled_interpreter() + fields, values)
        data, values = _divide(function, self._values, backlog)
        name = str(getattr(function, "__name__", "call"))
        return Function(name, self._preamble.data + data), self._preamble.values + values
