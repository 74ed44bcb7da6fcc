"""The large parts of arguments and functions, each stored once for all calls that have it.

A value is known by its content, never by the identity of an object, which may have been changed.
It is removed from the store once no call, no handle and no list of recent values refers to it.
"""

import collections
import contextvars
import hashlib
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple, TypeVar

from pilotjob._backlog import Backlog, Parcel, contents_of
from pilotjob._packing import OnNode, new_name, pack
from pilotjob._pickling import Pickler
from pilotjob._store import Store

T = TypeVar("T")

# So much stays stored without a call, for a program that makes one call after another.
MOST_RECENT_BYTES = 64 << 20
SAMPLE_BYTES = 509


class Value:
    def __init__(self, size: int) -> None:
        self.name = new_name()
        self.size = size
        self.is_stored = False
        # Until it is stored, its content may wait in a backlog.
        self.content: bytes | Parcel = b""
        self.lock = threading.Lock()


class Packed(NamedTuple):
    data: bytes
    values: list[Value]


# The store, and the values so far, of what is being packed.
_packing: contextvars.ContextVar[tuple["Values", list[Value]]] = contextvars.ContextVar("packing")


class Stored(Generic[T]):
    """What pool.put() returns. Wherever it is in a call's arguments or function, the call finds a
    copy of the object in its place."""

    def __init__(self, owner: "Values", packed: Packed) -> None:
        self._owner = owner
        self._packed = packed

    def __reduce__(self) -> tuple[Any, ...]:
        packing = _packing.get(None)
        if packing is None or packing[0] is not self._owner:
            raise TypeError("what put() returns can be given only to calls of the same executor")
        packing[1].extend(self._packed.values)
        return OnNode("load_stored"), (self._packed.data,)


class Values:
    def __init__(self, store: Store, on_unused: Callable[[], None]) -> None:
        """`on_unused` may be called by the garbage collector, and must lead to remove_unused()."""
        self.store = store
        self._on_unused = on_unused
        self._lock = threading.Lock()
        self._known: weakref.WeakValueDictionary[Hashable, Value] = weakref.WeakValueDictionary()
        self._recent: collections.OrderedDict[Value, None] = collections.OrderedDict()
        self._recent_bytes = 0
        self._unused: collections.deque[str] = collections.deque()

    def pack(self, value: object, backlog: Backlog | None = None, pickler: Any = Pickler) -> Packed:
        """With a backlog, new values wait there for store_all(), so this never waits for the
        coordinator."""
        values: list[Value] = []

        def keep(view: memoryview) -> str:
            values.append(self._value_of(view, backlog))
            return values[-1].name

        token = _packing.set((self, values))
        try:
            return Packed(pack(value, pickler, keep), values)
        finally:
            _packing.reset(token)

    def put(self, value: T) -> Stored[T]:
        packed = self.pack(value)
        self.store_all(packed.values)
        return Stored(self, packed)

    def store_all(self, values: list[Value]) -> None:
        for value in values:
            with value.lock:
                if not value.is_stored:
                    value.content = contents_of(value.content)
                    self.store.write(value.name, value.content)
                    value.content, value.is_stored = b"", True

    def remove_unused(self) -> None:
        while self._unused:
            self.store.remove(self._unused.popleft())

    def distrust(self) -> None:
        """The lease may have expired, so that later calls need their values stored afresh."""
        with self._lock:
            self._known.clear()
            self._recent.clear()
            self._recent_bytes = 0

    def _value_of(self, view: memoryview, backlog: Backlog | None) -> Value:
        """Comparing costs a quarter of what hashing does. So on the coordinator's host, a sample
        tells which file to compare with, and the digest is needed only if that differs."""
        sample = len(view), view[:: len(view) // SAMPLE_BYTES | 1].tobytes()
        keys: list[Hashable] = [sample]
        value = self._known.get(sample)
        is_same = value is not None and value.is_stored and self.store.holds(value.name, view)
        is_plainly_new = value is None and backlog is None and self.store.folder is not None
        if not is_same and not is_plainly_new:
            keys.append(hashlib.sha256(view).digest())
            value = self._known.get(keys[-1])
        if value is None:
            value = self._add(view, backlog)
        with self._lock:
            for key in keys:
                self._known.setdefault(key, value)
            self._note_use(value)
        return value

    def _add(self, view: memoryview, backlog: Backlog | None) -> Value:
        value = Value(len(view))
        weakref.finalize(value, self._note_unused, value.name).atexit = False
        if backlog is None:
            self.store.write(value.name, view)
            value.is_stored = True
        else:
            value.content = backlog.keep(bytes(view))
        return value

    def _note_use(self, value: Value) -> None:
        if value not in self._recent:
            self._recent[value] = None
            self._recent_bytes += value.size
        self._recent.move_to_end(value)
        while self._recent_bytes > MOST_RECENT_BYTES and len(self._recent) > 1:
            self._recent_bytes -= self._recent.popitem(last=False)[0].size

    def _note_unused(self, name: str) -> None:
        self._unused.append(name)
        self._on_unused()
