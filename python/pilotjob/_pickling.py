"""The client's use of cloudpickle, mended where it would make a script act otherwise than with
ProcessPoolExecutor. That sends the main script's functions and classes by name, not by value."""

import contextlib
import io
import operator
import pickle
import sys
import weakref
from types import ModuleType
from typing import Any

import cloudpickle

from pilotjob._packing import Buffer, reduce_special

SET_CLASS_STATE = "_class_setstate"
_IS_HEAP_TYPE = 1 << 9

# These have been sent by value. The keys are ids, since a metaclass may make a class unhashable.
_sent_classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()


def has_name(target: Any) -> bool:
    """Whether a function or a class can be found by its name in its module."""
    with contextlib.suppress(AttributeError, KeyError, TypeError):
        return operator.attrgetter(target.__qualname__)(sys.modules[target.__module__]) is target
    return False


def travels_by_value(target: Any) -> bool:
    """Whether cloudpickle sends a function, a class or a module whole, and not just its name."""
    is_module = isinstance(target, ModuleType)
    module = str(getattr(target, "__name__" if is_module else "__module__", None))
    if module == "builtins" and isinstance(target, type):
        return bool(target.__flags__ & _IS_HEAP_TYPE)  # exec() can make such a class
    registered = cloudpickle.list_registry_pickle_by_value()
    is_registered = any(f"{module}.".startswith(f"{name}.") for name in registered)
    if is_module:
        return is_registered or module not in sys.modules
    return module == "__main__" or is_registered or not has_name(target)


class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def reducer_override(self, target: Any) -> Any:
        reduced = reduce_special(target) or super().reducer_override(target)
        if reduced is not NotImplemented and issubclass(type(target), type):
            _sent_classes[id(target)] = target
        return reduced


def dumps(value: object) -> bytes:
    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name != SET_CLASS_STATE or "cloudpickle" not in module:
            return found
        return lambda target, state: target if id(target) in _sent_classes else found(target, state)


def loads(pickled: bytes, buffers: list[Buffer] | None = None) -> Any:
    """Leaves the program's own classes as they are. cloudpickle would give them the attributes of
    the node's copies, whose methods no longer see the program's globals."""
    if SET_CLASS_STATE.encode() not in pickled:
        return pickle.loads(pickled, buffers=buffers)
    return _Unpickler(io.BytesIO(pickled), buffers=buffers).load()
