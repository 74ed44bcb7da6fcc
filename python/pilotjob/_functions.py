"""Divides what a call runs into definitions, which an interpreter keeps, and what is bound to them,
of which each call gets a copy.

A definition is a function or a class that has a name in its module, or the code and the globals of
any other function. Like an imported module, it may hold state from call to call. Everything else is
as much the call's own as its arguments are: the arguments of a partial, the object of a method, a
callable object, and the cells and defaults of a local function.
"""

import contextlib
import dataclasses
import functools
import pickle
import re
import weakref
import zlib
from importlib import resources
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

from pilotjob._backlog import Backlog
from pilotjob._packing import CACHED_FUNCTION, boot_id, unbound_copy
from pilotjob._pickling import Pickler, has_name
from pilotjob._snapshot import Snapshot
from pilotjob._values import OnNode, Packed, Value, Values


class Function(NamedTuple):
    """The file that interpreters read, in two parts, and the values that it names."""

    name: str
    preamble: bytes
    pickled: bytes
    values: list[Value]


@dataclasses.dataclass(eq=False)
class Capture:
    """A function with its latest pickle, which its unfinished calls share."""

    function: object
    packed: Function
    snapshot: Snapshot


def _is_definition(target: object) -> bool:
    if type(target) is FunctionType:
        binds = target.__closure__ or target.__defaults__ or target.__kwdefaults__ or vars(target)
        return not binds or has_name(target)
    kinds = type, BuiltinFunctionType, CACHED_FUNCTION
    return issubclass(type(target), kinds) and has_name(target)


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


def _divide(function: object, values: Values, backlog: Backlog | None) -> Packed:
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
    and the executor's initializer.

    A call must get its function as it was at submit(), but a pickle for each call would be slow,
    above all with large globals. So one is made at once only for a function that has no unfinished
    calls, or whose snapshot shows a change. Other calls share one that is made with their batch.
    """

    def __init__(self, values: Values, initializer: bytes) -> None:
        self._values = values
        self._initializer = initializer
        self._preamble: Packed | None = None
        self._captures: weakref.WeakValueDictionary[int, Capture] = weakref.WeakValueDictionary()
        self._latest = b""

    def capture(self, function: object) -> tuple[Capture, Function | None]:
        """Also returns the pickle, if one has been made for this call."""
        capture = self._captures.get(id(function))
        if capture is not None and capture.snapshot.is_current():
            return capture, None
        packed = self._pack(function, backlog=None)
        capture = self._captures[id(function)] = Capture(function, packed, Snapshot(function))
        return capture, packed

    def pack_for_batch(self, capture: Capture) -> Function:
        """Pickles anew, for the changes that a snapshot misses. It never waits for the store."""
        if capture.snapshot.is_current():
            packed = self._pack(capture.function, Backlog())
            if capture.snapshot.is_current():
                capture.packed = packed
        return capture.packed

    def distrust(self) -> None:
        """The lease may have expired, so that later calls need their values stored afresh."""
        self._preamble = None
        self._captures.clear()

    def _pack(self, function: object, backlog: Backlog | None) -> Function:
        preamble = self._preamble = self._preamble or self._pack_preamble(backlog)
        data, values = _divide(function, self._values, backlog)
        # Each call of a bound method has a pickle of its own, and they may all be waiting.
        latest = self._latest
        data = self._latest = latest if latest == data else data
        name = str(getattr(function, "__name__", "call"))
        return Function(name, preamble.data, data, preamble.values + values)

    def _pack_preamble(self, backlog: Backlog | None) -> Packed:
        initializer, values = self._values.pack(self._initializer, backlog)
        folder = self._values.store.folder
        fields = pickle.dumps((folder, boot_id() if folder else "", initializer))
        return Packed(_pickled_interpreter() + fields, values)
