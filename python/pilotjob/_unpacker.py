"""Makes the function and the arguments of each call, in an interpreter.

cloudpickle sends the functions and classes of the main script by value. A function then comes with
its own copy of the client's globals. But all copies of a class become one, which has the attributes
of the latest. So this wraps the two steps of cloudpickle that give them their state.

This travels as text, in front of _interpreter.py.
"""

import contextlib
import functools
import importlib
import pickle
import re
import types
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from pilotjob._assigner import Assigner
from pilotjob._packing import Buffer, load_pickle, unbound_copy, unpack
from pilotjob._shared_memory import SharedTensors, copy_array, open_array

MOST_FUNCTIONS = 64
# Unlike None, the empty pattern keeps this apart from any filter that a library adds.
NO_WARNINGS: Any = ("ignore", re.compile(""), Warning, None, 0)
# A class may come with a call in several ways. A later one of these overrides an earlier one.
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


def set_class_state(step: Callable[..., Any], kind: type, state: Any) -> None:
    """The second half of an enumeration's state is the attributes of its members."""
    step(kind, state)
    for member, attributes in state[1].items():
        vars(kind.__members__[member]).update(attributes)  # type: ignore[attr-defined]


class Definitions:
    """The loaded form of the definitions that _functions.py describes."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.by_name: dict[str, Any] = {}  # These are from the main script.
        # While other definitions are in use, this keeps the attributes of the classes among these.
        self.classes: dict[type, dict[str, Any]] = {}


class Classes:
    """Gives all definitions their own attributes of the classes that they share with others."""

    def __init__(self) -> None:
        self._in_use: dict[type, dict[str, Any]] = {}
        self._sources: dict[type, int] = {}  # These classes have come with the present call.
        # These are the names that a class had when it was made, before it was given any state.
        self._bare_names: weakref.WeakKeyDictionary[type, set[str]] = weakref.WeakKeyDictionary()

    def begin_call(self, definitions: Definitions) -> None:
        self._sources.clear()
        if definitions.classes is self._in_use:
            return
        for kind in self._in_use:
            self._in_use[kind] = dict(vars(kind))
        self._in_use = definitions.classes
        for kind, attributes in self._in_use.items():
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
        set_class_state(step, kind, state)

    def _keep_only(self, kind: type, attributes: dict[str, Any]) -> None:
        bare_names = self._bare_names.setdefault(kind, set(vars(kind)))
        for name in vars(kind).keys() - attributes.keys() - bare_names:
            delattr(kind, name)


class Unpacker:
    """It is also the module through which pickles call its methods."""

    def __init__(self, fetch: Callable[[str, int], Buffer]) -> None:
        # These are the definitions and the rest of each function, by the key that the worker gives.
        self.kept: dict[str, tuple[Definitions, bytes]] = {}
        # Functions that differ only in what is bound to them share their definitions.
        self._by_pickle: weakref.WeakValueDictionary[bytes, Definitions]
        self._by_pickle = weakref.WeakValueDictionary()
        self._fetch = fetch
        self._loads = functools.partial(load_pickle, self._set_state)
        self._initializer = Initializer()
        self._is_initializing = False
        self._classes = Classes()
        self._source = FROM_ARGUMENTS
        self._definitions: list[Any] = []
        self._has_met_handle = False
        self.tensors = SharedTensors()
        self.assigner = Assigner()
        # A call that pickles something of the main script looks for its name here.
        self.main = types.ModuleType("__main__")
        vars(self.main)["__getattr__"] = self._find_in_main
        self._defined: dict[str, Any] = {}
        self._others: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()

    def load(self, packed: bytes, source: int = FROM_ARGUMENTS) -> Any:
        outer, self._source = self._source, source
        # The client has imported the same modules, perhaps before it made errors of warnings.
        warnings.filters.insert(0, NO_WARNINGS)  # type: ignore[attr-defined]
        try:
            return unpack(packed, self._fetch, self._loads)
        finally:
            if NO_WARNINGS in warnings.filters:
                warnings.filters.remove(NO_WARNINGS)  # type: ignore[attr-defined]
            self._source = outer

    def adopt(self, settings: list[bytes]) -> None:
        """Makes the settings that _settings.py describes."""
        changes = []
        for setting in settings:
            with contextlib.suppress(ImportError):  # No call can need a library that is missing.
                name, change = self.load(setting)
                module, _, attribute = name.partition(":")
                target = importlib.import_module(module)
                changes.append((change, getattr(target, attribute) if attribute else target))
        for change, target in changes:
            change(target)

    def initialize(self, pickled: bytes) -> None:
        self._initializer, self._is_initializing = Initializer(), True
        try:
            function, args = self.load(pickled)
        finally:
            self._is_initializing = False
        function(*args)
        self._initializer.note_globals()

    def load_function(self, key: str, packed: bytes) -> tuple[Definitions, bytes]:
        """Returns the definitions and the rest, and keeps them if they can serve another call."""
        pickled, rest = pickle.loads(packed)
        definitions = self._by_pickle.get(pickled)
        if len(self.kept) == MOST_FUNCTIONS:
            del self.kept[next(iter(self.kept))]
        if definitions is None:
            definitions = Definitions()
            self._begin_call(definitions)
            self._has_met_handle = False
            definitions.objects = self.load(pickled, FROM_DEFINITIONS)
            if self._has_met_handle:  # Each call is to find a fresh copy in its place.
                return definitions, rest
            self._by_pickle[pickled] = definitions
        return self.kept.setdefault(key, (definitions, rest))

    def function_of(self, definitions: Definitions, rest: bytes) -> Any:
        self._begin_call(definitions)
        if not rest:
            return definitions.objects[0]
        self._definitions = definitions.objects
        try:
            return self.load(rest)
        finally:
            self._definitions = []

    def _begin_call(self, definitions: Definitions) -> None:
        self._classes.begin_call(definitions)
        self._defined = definitions.by_name

    def _find_in_main(self, name: str) -> Any:
        found = self._defined.get(name, self._others.get(name))
        if found is None:
            raise AttributeError(f"{name!r} of the main script has not come with this call")
        return found

    def _set_state(self, step: Callable[..., Any], target: Any, state: Any) -> Any:
        if self._is_initializing:
            self._initializer.sent.append(target)
        if not isinstance(target, type):
            step(target, state)
            self._initializer.share_globals_with(target)
        elif self._is_initializing:
            set_class_state(step, target, state)
        elif not self._initializer.has_sent(target):
            self._classes.set_state(step, target, state, self._source)
        if getattr(target, "__module__", None) == "__main__":
            names = self._defined if self._source == FROM_DEFINITIONS else self._others
            names[target.__qualname__] = target
        return target

    # The methods from here on are called by pickles.

    open_array = staticmethod(open_array)
    copy_array = staticmethod(copy_array)

    def shared_tensor(self, make: Any, args: Any) -> Any:
        return self.tensors.make(make, args)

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
