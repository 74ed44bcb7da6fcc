"""The client's use of cloudpickle, mended where it would make a script act otherwise than with
ProcessPoolExecutor. That sends the main script's functions and classes by name, not by value."""

import contextlib
import enum
import functools
import io
import operator
import sys
import weakref
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from pilotjob._packing import load_pickle, reduce_special

_IS_HEAP_TYPE = 1 << 9

# These have been sent by value. The keys are ids, since a metaclass may make a class unhashable.
_sent_classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()


def has_name(target: Any) -> bool:
    """Whether a function or a class can be found by its name in its module."""
    try:
        return operator.attrgetter(target.__qualname__)(sys.modules[target.__module__]) is target
    except (AttributeError, KeyError, TypeError):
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


@functools.lru_cache(maxsize=1024)
def asks_for_subclasses(code: CodeType) -> bool:
    nested = (inner for inner in code.co_consts if isinstance(inner, CodeType))
    return "__subclasses__" in code.co_names or any(map(asks_for_subclasses, nested))


def _subclasses_in_main() -> list[type]:
    found = [each for each in vars(sys.modules["__main__"]).values() if isinstance(each, type)]
    found = [each for each in found if each.__module__ == "__main__"]
    for kind in found:  # Those that a function has made have no name in the script.
        found += [each for each in type.__subclasses__(kind) if each not in found]
    return [each for each in found if len(each.__mro__) > 2]


def _mend_enumeration(kind: Any, args: tuple[Any, ...], state: dict[str, Any]) -> tuple[Any, Any]:
    """cloudpickle leaves out aliases, named combinations of flags, and the members' attributes."""
    members = kind.__members__
    values = {name: member._value_ for name, member in members.items()}
    # Names such as _value_ are the enumeration's own.
    attributes = {
        name: {key: value for key, value in vars(member).items() if key[0] + key[-1] != "__"}
        for name, member in members.items()
    }
    others = {name: value for name, value in state.items() if name not in members}
    return (*args[:3], values, *args[4:]), (others, attributes)


def _mend_class(kind: type, make: Any, args: tuple[Any, ...], state: Any, *rest: Any) -> Any:
    """Adds to cloudpickle's reduction of a class what some of its versions leave out."""
    if vars(kind).get("__annotate_func__"):  # From Python 3.14 on, this makes the annotations.
        with contextlib.suppress(NameError):
            state[0]["__annotations__"] = kind.__annotations__
            state[0].pop("__annotations_cache__", None)
    if isinstance(kind, enum.EnumMeta):
        return make, *_mend_enumeration(kind, args, state[0]), *rest
    metaclass, name, bases, namespace, *others = args
    if kind.__bases__ == (tuple,):  # typing.NamedTuple cannot make an empty class.
        bases = kind.__bases__
    if "__slots__" in vars(kind) and not issubclass(kind, tuple):
        namespace = {**namespace, "__slots__": vars(kind)["__slots__"]}
    return make, (metaclass, name, bases, namespace, *others), state, *rest


class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def reducer_override(self, target: Any) -> Any:
        reduced = reduce_special(target) or super().reducer_override(target)
        if not isinstance(reduced, tuple) or len(reduced) < 6:  # It does not travel by value.
            return reduced
        if issubclass(type(target), type):
            _sent_classes[id(target)] = target
            return _mend_class(target, *reduced)
        if asks_for_subclasses(target.__code__):  # It finds classes that it does not name.
            reduced[2][1]["__globals__"]["_pilotjob_subclasses"] = _subclasses_in_main()
        return reduced


def dumps(value: object) -> bytes:
    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()


def _set_state_unless_ours(step: Callable[..., Any], target: Any, state: Any) -> Any:
    """Leaves the program's own classes as they are. cloudpickle would give them the attributes of
    the node's copies, whose methods no longer see the program's globals."""
    return target if id(target) in _sent_classes else step(target, state)


loads = functools.partial(load_pickle, _set_state_unless_ours)
