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
import logging
import pickle
import re
import time
import zlib
from importlib import resources
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from pilotjob._assignments import PackedAssignment, pack_assignments
from pilotjob._packing import CACHED_FUNCTION, OnNode, boot_id, unbound_copy
from pilotjob._pickling import Pickler, has_name
from pilotjob._reloads import count_reloads
from pilotjob._sharing import WithSharedFiles
from pilotjob._snapshot import Snapshot
from pilotjob._values import Packed, Value, Values

MOST_REMEMBERED = 4
SLOW_PICKLE_SECONDS = 0.002
MOST_WASTED_SECONDS = 3


class SetUp(NamedTuple):
    """What an interpreter does before its first call."""

    settings: list[bytes]
    initializer: bytes  # This is empty if there is none.
    has_assignments: bool


class PackedFunction(NamedTuple):
    name: str
    preamble: bytes
    definitions: bytes
    rest: bytes
    values: list[Value]
    reloads: int  # So many modules had been reloaded by then.

    @property
    def pickles(self) -> tuple[bytes, bytes, bytes]:
        return self.preamble, self.definitions, self.rest

    @property
    def size(self) -> int:
        return sum(map(len, self.pickles))

    def file(self) -> bytes:
        """Returns what interpreters read."""
        return self.preamble + pickle.dumps((self.definitions, self.rest))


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


def _divide(function: object, values: Values) -> tuple[Packed, Packed]:
    """Packs the list of definitions, and the rest. With no rest, the function is in the list."""
    definitions: list[object] = []
    if _is_definition(function):
        definitions.append(function)
        rest = Packed(b"", [])
    else:
        rest = values.pack(function, pickler=functools.partial(_Divider, definitions))
    return values.pack(WithSharedFiles(definitions)), rest


@functools.cache
def _pickled_interpreter() -> bytes:
    files = resources.files("pilotjob")
    modules = "_packing.py", "_shared_memory.py", "_assigner.py", "_unpacker.py", "_interpreter.py"
    text = "".join(files.joinpath(name).read_text() for name in modules)
    text = re.sub(r"from (pilotjob\S+|__future__) import (\([^)]*\)|.*)", "", text)
    return pickle.dumps(zlib.compress(f"from __future__ import annotations\n{text}".encode()))


@dataclasses.dataclass
class _Recent:
    """A function that has just been pickled."""

    function: object  # This keeps its id from being given to another.
    packed: PackedFunction
    # It is taken only when the function comes a second time, since many never do.
    snapshot: Snapshot | None


class _Waste:
    """Tells the user once how to avoid pickling the same large data again and again."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._values_by_function: dict[str, list[str]] = {}

    def note(self, packed: PackedFunction, seconds: float) -> None:
        if seconds < SLOW_PICKLE_SECONDS or self._seconds > MOST_WASTED_SECONDS:
            return
        values = [value.name for value in packed.values]
        if self._values_by_function.get(packed.name) == values:
            self._seconds += seconds
        self._values_by_function[packed.name] = values
        if self._seconds > MOST_WASTED_SECONDS:
            logging.getLogger("pilotjob").warning(
                "each submit() of %s takes %.0f ms to pickle the data that it holds; to do that "
                "only once, use map(), or pass what put() makes of the data as an argument",
                packed.name,
                1000 * seconds,
            )


class FunctionPacker:
    """Pickles a call's function as it is at submit(), behind a preamble that holds the
    interpreter's own code and its set-up. A pickle is used again only if a snapshot proves that
    nothing has changed."""

    def __init__(self, values: Values, set_up: SetUp) -> None:
        self._values = values
        self._set_up = set_up
        self._preamble: Packed | None = None
        self._assignments: list[PackedAssignment] | None = None
        self._recent: dict[object, _Recent] = {}
        self._definitions = b""
        self._waste = _Waste()
        self._reloads = count_reloads()

    def pack(self, function: object) -> PackedFunction:
        if self._reloads != (reloads := count_reloads()):  # That undoes the script's assignments.
            self._reloads, self._assignments = reloads, None
            self.distrust()
        key: object = id(function)
        if type(function) is MethodType:  # Each use of a method makes a new object.
            key = id(function.__self__), id(function.__func__)
        recent = self._recent.get(key)
        snapshot = recent.snapshot if recent else None
        if recent and snapshot and snapshot.is_current():
            return recent.packed

        # The snapshot comes first, so that it shows what another thread changes meanwhile. After an
        # incomplete one, another would most likely be a waste too.
        if recent and (snapshot is None or snapshot.is_complete):
            snapshot = Snapshot(function)
        start = time.thread_time()
        definitions, rest = _divide(function, self._values)
        packed = self._join(str(getattr(function, "__name__", "call")), definitions, rest)
        self._waste.note(packed, time.thread_time() - start)
        if recent is None and len(self._recent) >= MOST_REMEMBERED:
            self.forget()
        self._recent[key] = _Recent(function, packed, snapshot)
        return packed

    def forget(self) -> None:
        """Lets go of the program's functions, which are then pickled afresh."""
        self._recent = {}

    def distrust(self) -> None:
        """Has later calls packed afresh, as when the lease on their values may have expired."""
        self._preamble = None
        self.forget()

    def _join(self, name: str, definitions: Packed, rest: Packed) -> PackedFunction:
        preamble = self._preamble = self._preamble or self._pack_preamble()
        # Calls that wait share one copy of equal definitions, as those of many partials are.
        latest = self._definitions
        shared = self._definitions = latest if latest == definitions.data else definitions.data
        values = preamble.values + definitions.values + rest.values
        return PackedFunction(name, preamble.data, shared, rest.data, values, self._reloads)

    def _pack_preamble(self) -> Packed:
        settings, initializer, has_assignments = self._set_up
        if self._assignments is None:
            self._assignments = pack_assignments(bool(initializer)) if has_assignments else []
        set_up, values = self._values.pack((settings, initializer, self._assignments))
        folder = self._values.store.folder
        fields = pickle.dumps((folder, boot_id() if folder else "", set_up))
        return Packed(_pickled_interpreter() + fields, values)
