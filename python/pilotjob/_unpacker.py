"""Makes the function and the arguments of each call, in an interpreter.

cloudpickle sends the functions and classes of the main script by value. A function then comes with
its own copy of the client's globals. But all copies of a class become one, which has the attributes
of the latest. So this wraps the two steps of cloudpickle that give them their state.

This travels as text, in front of _interpreter.py.
"""

import io
import pickle
import weakref
from collections.abc import Callable
from typing import Any

from pilotjob._packing import Buffer, unbound_copy, unpack

MOST_FUNCTIONS = 64
SET_STATE_STEPS = ("_function_setstate", "_class_setstate")
# A class takes its attributes from the highest of these that has it.
FROM_HANDLE, FROM_ARGUMENTS, FROM_DEFINITIONS = range(3)


class Initializer:
    """Lets calls see what the executor's initializer has left in the main script, as they do anyway
    in a module that is imported."""

    def __init__(self) -> None:
        self.sent: list[Any] = []  # These are the functions and classes that came with it.
        self._globals: dict[str, dict[str, Any]] = {}  # The keys are the names of modules.

    def has_sent(self, value: object) -> bool:
        return any(value is sent for sent in self.sent)

    def note_globals(self) -> None:
        for sent in self.sent:
            names = getattr(sent, "__globals__", {})
            self._globals[names.get("__name__", "")] = {
                name: value for name, value in names.items() if not self._is_sent_as(name, value)
            }

    def share_globals_with(self, function: Any) -> None:
        function.__globals__.update(self._globals.get(function.__globals__.get("__name__"), {}))

    def _is_sent_as(self, name: str, value: Any) -> bool:
        """Whether this is only a definition, of which a call may bring a newer one."""
        return self.has_sent(value) and value.__name__ == name


class Classes:
    """Gives each function its own attributes of the classes that it shares with others."""

    def __init__(self) -> None:
        self._in_use: dict[type, dict[str, Any]] = {}
        self._sources: dict[type, int] = {}  # These classes have come with the present call.
        self._bare_names: weakref.WeakKeyDictionary[type, set[str]] = weakref.WeakKeyDictionary()

    def begin_call(self, classes: dict[type, dict[str, Any]]) -> None:
        """`classes` are those of its function, and keep their attributes while others run."""
        self._sources.clear()
        if classes is self._in_use:
            return
        for kind in self._in_use:
            self._in_use[kind] = dict(vars(kind))
        self._in_use = classes
        for kind, attributes in classes.items():
            self._keep_only(kind, attributes)
            for name, value in attributes.items():
                if name not in vars(kind) or vars(kind)[name] is not value:
                    setattr(kind, name, value)

    def set_state(self, step: Callable[..., Any], kind: type, state: Any, source: int) -> None:
        if kind in self._in_use or self._sources.get(kind, source) > source:
            return
        self._sources[kind] = source
        if source == FROM_DEFINITIONS:
            self._in_use[kind] = {}
        self._keep_only(kind, state[0])
        step(kind, state)

    def _keep_only(self, kind: type, attributes: dict[str, Any]) -> None:
        bare_names = self._bare_names.setdefault(kind, set(vars(kind)))
        for name in vars(kind).keys() - attributes.keys() - bare_names:
            delattr(kind, name)


class LoadedFunction:
    """The two pickles that _functions.py describes, of which the first has been loaded."""

    def __init__(self, rest: bytes) -> None:
        self.definitions: list[Any] = []
        self.classes: dict[type, dict[str, Any]] = {}
        self.rest = rest


class WrappingUnpickler(pickle.Unpickler):
    set_state: Callable[..., Any]

    def find_class(self, module: str, name: str) -> Any:
        found, set_state = super().find_class(module, name), self.set_state
        if name in SET_STATE_STEPS and "cloudpickle" in module:
            return lambda target, state: set_state(found, target, state)
        return found


class Unpacker:
    """It is also the module through which pickles call its methods."""

    def __init__(self, fetch: Callable[[str, int], Buffer]) -> None:
        self.kept: dict[str, LoadedFunction] = {}  # The keys are those that the worker gives.
        self._fetch = fetch
        self._initializer = Initializer()
        self._is_initializing = False
        self._classes = Classes()
        self._source = FROM_ARGUMENTS
        self._definitions: list[Any] = []
        self._has_met_handle = False

    def load(self, packed: bytes, source: int = FROM_ARGUMENTS) -> Any:
        outer, self._source = self._source, source
        try:
            return unpack(packed, self._fetch, self._loads)
        finally:
            self._source = outer

    def initialize(self, pickled: bytes) -> None:
        self._initializer, self._is_initializing = Initializer(), True
        try:
            function, args = self.load(pickled)
        finally:
            self._is_initializing = False
        function(*args)
        self._initializer.note_globals()

    def load_function(self, key: str, packed: bytes) -> LoadedFunction:
        """Keeps it if it can serve another call."""
        if len(self.kept) == MOST_FUNCTIONS:
            del self.kept[next(iter(self.kept))]
        definitions, rest = pickle.loads(packed)
        loaded = LoadedFunction(rest)
        self._classes.begin_call(loaded.classes)
        self._has_met_handle = False
        loaded.definitions = self.load(definitions, FROM_DEFINITIONS)
        # Each call is to find a fresh copy in place of a handle.
        if not self._has_met_handle:
            self.kept[key] = loaded
        return loaded

    def function_of(self, loaded: LoadedFunction) -> Any:
        self._classes.begin_call(loaded.classes)
        if not loaded.rest:
            return loaded.definitions[0]
        self._definitions = loaded.definitions
        try:
            return self.load(loaded.rest)
        finally:
            self._definitions = []

    def _loads(self, pickled: bytes, buffers: list[Buffer] | None = None) -> Any:
        if b"_setstate" not in pickled:
            return pickle.loads(pickled, buffers=buffers)
        unpickler = WrappingUnpickler(io.BytesIO(pickled), buffers=buffers)
        unpickler.set_state = self._set_state
        return unpickler.load()

    def _set_state(self, step: Callable[..., Any], target: Any, state: Any) -> Any:
        if self._is_initializing:
            self._initializer.sent.append(target)
            step(target, state)
        elif not isinstance(target, type):
            step(target, state)
            self._initializer.share_globals_with(target)
        elif not self._initializer.has_sent(target):
            self._classes.set_state(step, target, state, self._source)
        return target

    # The methods from here on are called by pickles.

    def load_stored(self, packed: bytes) -> Any:
        self._has_met_handle = True
        return self.load(packed, FROM_HANDLE)

    def definition(self, position: int) -> Any:
        return self._definitions[position]

    def local_function(self, position: int) -> Any:
        return unbound_copy(self._definitions[position])

    def bind(self, function: Any, state: tuple[Any, ...]) -> None:
        cells, function.__defaults__, function.__kwdefaults__, function.__dict__ = state
        for position, contents in cells.items():
            function.__closure__[position].cell_contents = contents
