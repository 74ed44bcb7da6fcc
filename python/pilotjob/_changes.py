"""Records the value of a variable in another module, and tells later which parts have changed."""

import collections
import dataclasses
import io
import pickle
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType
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
    | {"generic", "dtype", "device"}  # These are numpy's and torch's.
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


def _record(value: Any, depth: int = MOST_DEPTH) -> Record:
    if isinstance(value, dict) and len(value) <= MOST_ITEMS and depth > 0:
        items = list(dict.items(value))
        return Record(value, None, {(ITEM, key): _record(item, depth - 1) for key, item in items})
    try:
        return Record(value, pickle_plain(value))
    except Exception:
        return Record(value, (id(value), isinstance(value, _COLLECTIONS) and len(value)))


def _record_attributes(owner: Any) -> Record:
    parts = {
        (ATTRIBUTE, name): _record(value)
        for name, value in list(vars(owner).items())
        if not name.startswith("_") and not isinstance(value, ModuleType)
    }
    return Record(owner, None, parts)


class Finding(NamedTuple):
    variable: Variable
    record: Record
    is_in_place: bool  # The script changes the object, and leaves the variable alone.


def look_at(path: Path) -> Finding | None:
    """Follows the path as far as that runs no code of a container. It raises if the path leads
    nowhere, and returns None for a method of something that is no collection."""
    variable = Variable(path[0][1], ())
    owner = sys.modules[variable.module]
    for position, step in enumerate(path[1:], 2):
        if step == ANY_ATTRIBUTE:
            return Finding(variable, _record_attributes(owner), is_in_place=True)
        if step == ANY_CONTENTS and not isinstance(owner, _COLLECTIONS):
            return None
        if step in (ANY_ITEM, ANY_CONTENTS) or (step[0] == ITEM and not isinstance(owner, dict)):
            return Finding(variable, _record(owner), is_in_place=True)
        variable = variable.part(step)
        if position == len(path):
            return Finding(variable, _record(read_step(owner, step)), is_in_place=False)
        try:
            owner = follow_step(owner, step)
        except AttributeError:  # A package gets its submodule only after that has been imported.
            owner = sys.modules[str(variable)]
        if isinstance(owner, ModuleType) and sys.modules.get(owner.__name__) is owner:
            variable = Variable(owner.__name__, ())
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
    if is_in_place and record.parts is None and not isinstance(record.value, _COLLECTIONS):
        yield variable, record.value  # Nothing shows a change to an array or a table.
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
