"""Records the value of a variable in another module, and tells later which parts have changed."""

import collections
import dataclasses
import inspect
import io
import itertools
import pickle
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

from pilotjob._assigner import ABSENT, ATTRIBUTE, ITEM, Step, Variable, follow_step, read_step
from pilotjob._targets import ANY_ATTRIBUTE, ANY_CONTENTS, ANY_ITEM, Path

MOST_BYTES = 1 << 20
MOST_ITEMS = 10_000
MOST_DEPTH = 5

_COLLECTIONS = dict, list, set, collections.deque
_PLAIN_CLASSES = frozenset(
    {"tuple", "dict", "deque", "complex", "range", "slice", "Enum", "Namespace", "SimpleNamespace"}
    | {"PurePath", "date", "time", "timedelta", "tzinfo", "Decimal", "Fraction", "Pattern"}
    | {"generic", "dtype", "device", "Cycler"}  # These are numpy's, torch's and matplotlib's.
)


class _LimitedFile(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + len(data) > MOST_BYTES:
            raise ValueError("it is larger than 1 MiB")
        return super().write(data)


class _PlainPickler(pickle.Pickler):
    """Takes plain data alone. A copy of any other object may not do what the object does: it may
    stand for shared memory, or repeat random numbers."""

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, type | FunctionType | BuiltinFunctionType):
            if value.__module__ == "__main__" or hasattr(value, "__wrapped__"):
                raise TypeError(f"the script has defined {value.__name__}")
        elif not dataclasses.is_dataclass(kind) and _PLAIN_CLASSES.isdisjoint(
            base.__name__ for base in kind.__mro__
        ):
            raise TypeError(f"an object of type {kind.__name__} is not plain data")
        return NotImplemented


def pickle_plain(value: Any) -> bytes:
    """Returns no bytes for ABSENT. Equal values give equal bytes, whatever their parts share."""
    if value is ABSENT:
        return b""
    pickler = _PlainPickler(file := _LimitedFile(), 4)
    pickler.fast = True
    pickler.dump(value)
    return file.getvalue()


class Record(NamedTuple):
    value: Any
    content: object  # It stays equal as long as the value does.
    parts: dict[Step, "Record"] | None = None


def _is(value: object, kinds: Any) -> bool:
    """Unlike isinstance(), this does not wake a lazy object."""
    return issubclass(type(value), kinds)


def _identity_of(value: Any) -> tuple[int, int]:
    return id(value), _is(value, _COLLECTIONS) and len(value)


class _Recorder:
    """Raises OverflowError once it has recorded too much."""

    def __init__(self) -> None:
        self._bytes = self._items = 0

    def record(self, value: Any, depth: int = MOST_DEPTH) -> Record:
        self._items += 1
        if self._items > MOST_ITEMS or self._bytes > MOST_BYTES:
            raise OverflowError
        if _is(value, dict) and depth > 0:
            items = itertools.islice(dict.items(value), MOST_ITEMS)
            parts = {(ITEM, key): self.record(item, depth - 1) for key, item in list(items)}
            return Record(value, None, parts)
        try:
            pickled = pickle_plain(value)
        except Exception:
            return Record(value, _identity_of(value))
        self._bytes += len(pickled)
        return Record(value, pickled)


def _record(value: Any) -> Record:
    try:
        return _Recorder().record(value)
    except OverflowError:
        return Record(value, object())  # It always counts as changed.


def _record_attributes(owner: Any) -> Record:
    """A private one never travels, so its record keeps nothing but a sign of change."""
    parts = {
        (ATTRIBUTE, name): Record(None, _identity_of(value))
        if name.startswith("_")
        else _record(value)
        for name, value in list(object.__getattribute__(owner, "__dict__").items())
        if not name.startswith("__") and not _is(value, ModuleType)
    }
    return Record(owner, None, parts)


def _runs_code(owner: Any, name: str) -> bool:
    """Whether reading this attribute calls a property, or a hook of a lazy object."""
    found = inspect.getattr_static(owner, name, ABSENT)
    if _is(inspect.getattr_static(type(owner), "__getattribute__"), FunctionType):
        return True
    if found is ABSENT:
        return inspect.getattr_static(owner, "__getattr__", None) is not None
    return hasattr(type(found), "__get__") and not _is(found, FunctionType | MemberDescriptorType)


def _is_being_added(variable: Variable, package: Any) -> bool:
    """A package gets its submodule as an attribute only after that has been imported."""
    name = variable.steps[-1][1]
    return str(variable) in sys.modules and inspect.getattr_static(package, name, None) is None


class Finding(NamedTuple):
    variable: Variable
    record: Record
    is_in_place: bool  # The script changes the object, and leaves the variable alone.

    @property
    def is_opaque(self) -> bool:
        """Nothing shows a change to the items of an array or a table."""
        is_known = self.record.parts is not None or _is(self.record.value, _COLLECTIONS)
        return self.is_in_place and not is_known


def look_at(path: Path, may_run_code: bool) -> Finding | None:
    """Follows the path as far as that runs no code of a container. It raises if the path leads
    nowhere, and returns None if it names nothing that a node could be given."""
    variable = Variable(path[0][1], ())
    owner: Any = sys.modules[variable.module]
    for position, step in enumerate(path[1:], 2):
        if step == ANY_ATTRIBUTE:
            return Finding(variable, _record_attributes(owner), is_in_place=True)
        if step == ANY_CONTENTS and not _is(owner, _COLLECTIONS):
            return None
        if step == ANY_CONTENTS and position < len(path) and type(owner) is dict:
            continue  # The key follows. The update() of a subclass may change other keys too.
        if step in (ANY_ITEM, ANY_CONTENTS) or (step[0] == ITEM and not _is(owner, dict)):
            return Finding(variable, _record(owner), is_in_place=True) if variable.steps else None
        variable = variable.part(step)
        is_last = position == len(path)
        if not is_last and _is_being_added(variable, owner):
            owner = sys.modules[str(variable)]
        elif step[0] == ATTRIBUTE and not may_run_code and _runs_code(owner, step[1]):
            return None
        elif is_last:
            return Finding(variable, _record(read_step(owner, step)), is_in_place=False)
        else:
            owner = follow_step(owner, step)
        name = inspect.getattr_static(owner, "__name__", "") if _is(owner, ModuleType) else ""
        if sys.modules.get(name, ABSENT) is owner:
            variable = Variable(name, ())
    return None


def _changes(variable: Variable, old: Record, new: Record) -> Iterator[tuple[Variable, Any]]:
    is_in_place = old.value is new.value
    if is_in_place and old.parts is not None and new.parts is not None:
        nothing = _record(ABSENT)
        for step in old.parts | new.parts:
            before, now = old.parts.get(step, nothing), new.parts.get(step, nothing)
            yield from _changes(variable.part(step), before, now)
    elif is_in_place and old.content != new.content:
        is_collection = isinstance(new.value, _COLLECTIONS)
        yield variable.part(ANY_CONTENTS) if is_collection else variable, new.value
    elif not is_in_place and (old.content != new.content or new.parts is not None):
        yield variable, new.value


def changes_in(now: Finding, before: Record | None) -> Iterator[tuple[Variable, Any]]:
    """Gives the parts that have changed, and their values. With no record from before, that is all
    that the script may have changed."""
    variable, record, is_in_place = now
    if now.is_opaque:
        yield variable, record.value
    elif before is not None:
        yield from _changes(variable, before, record)
    elif not is_in_place:
        yield variable, record.value
    elif record.parts is None or type(record.value) is dict:
        yield variable.part(ANY_CONTENTS), record.value
    else:
        for step, part in record.parts.items():
            if part.parts is not None or isinstance(part.content, bytes):
                yield variable.part(step), part.value
