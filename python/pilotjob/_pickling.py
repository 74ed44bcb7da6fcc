"""The client's use of cloudpickle, mended where it would make a script act otherwise than with
ProcessPoolExecutor. That sends the main script's functions and classes by name, not by value."""

import contextlib
import dis
import functools
import io
import operator
import re
import sys
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from pilotjob._classes import mend_class
from pilotjob._packing import ImportedModule, copy_with, load_pickle, reduce_special
from pilotjob._sharing import WithSharedFiles, reduce_array, reduce_tensor

_IS_HEAP_TYPE = 1 << 9
_LOOK_UPS = frozenset({"eval", "exec", "globals"})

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


@functools.lru_cache(maxsize=1024)
def _strings_of(code: CodeType) -> tuple[str, frozenset[str]]:
    """Returns the strings of code that may look names up, and the built-ins that it may use."""
    texts, used = [], set()
    if not _LOOK_UPS.isdisjoint(code.co_names) or "query" in code.co_names:
        steps = list(dis.get_instructions(code))
        texts = [s.argval for s in steps if s.opname == "LOAD_CONST" and type(s.argval) is str]
        used = {s.argval for s in steps if s.opname == "LOAD_GLOBAL" and s.argval in _LOOK_UPS}
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and (found := _strings_of(inner))[0]:
            texts.append(found[0])
            used |= found[1]
    return " ".join(texts), frozenset(used)


def names_in_strings(function: FunctionType) -> list[str]:
    """Returns the globals that it may look up by a string, as in eval("x"), globals()["x"] or
    pandas's query("a > @x")."""
    text, used = _strings_of(function.__code__)
    if not text:
        return []
    uses_built_in = any(name not in function.__globals__ for name in used)
    words = re.findall(r"\w+" if uses_built_in else r"@(\w+)", text)
    return [word for word in words if word in function.__globals__]


def _can_travel(value: object) -> bool:
    try:
        cloudpickle.dumps(value, 5, buffer_callback=lambda _: None)
    except Exception:
        return False
    return True


def _subclasses_in_main() -> list[type]:
    found = [each for each in vars(sys.modules["__main__"]).values() if isinstance(each, type)]
    found = [each for each in found if each.__module__ == "__main__"]
    for kind in found:  # Those that a function has made have no name in the script.
        found += [each for each in type.__subclasses__(kind) if each not in found]
    return [each for each in found if len(each.__mro__) > 2]


def _reduce_from_mpmath(target: Any) -> Any:
    """mpmath makes its classes, functions and constants as it is imported, and names none."""
    names = (name for name, value in vars(sys.modules["mpmath"]).items() if value is target)
    name = next(names, None)
    return name and (getattr, (ImportedModule("mpmath"), name))


def _with_annotations(function: FunctionType) -> FunctionType:
    """Returns the function, or a copy if cloudpickle could not read its annotations."""
    with contextlib.suppress(Exception):
        function.__annotations__  # noqa: B018
        return function
    copy = copy_with(function, function.__closure__)
    copy.__defaults__, copy.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    vars(copy).update(vars(function))
    return copy


# These are by the module and the name of a type.
_REDUCERS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("mpmath.ctx_mp_python", "constant"): _reduce_from_mpmath,
    ("torch", "Tensor"): reduce_tensor,
    ("torch.nn.parameter", "Parameter"): reduce_tensor,
}
_ARRAYS = ("numpy", "ndarray"), ("numpy", "memmap")


class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    _reduce_array: Callable[[Any], Any] | None = None

    def reducer_override(self, target: Any) -> Any:
        kind = type(target)
        if kind is FunctionType or issubclass(kind, type):
            return self._reduce_definition(target)
        if kind is WithSharedFiles:
            self._reduce_array = functools.partial(reduce_array, {})
            return operator.getitem, ([target.content], 0)
        name = getattr(kind, "__module__", ""), kind.__name__
        reduce = self._reduce_array if name in _ARRAYS else _REDUCERS.get(name)
        return (reduce or reduce_special)(target) or NotImplemented

    def _reduce_definition(self, target: Any) -> Any:
        module = str(getattr(target, "__module__", ""))
        is_from_mpmath = module.startswith("mpmath.") and not has_name(target)
        if is_from_mpmath and (reduced := _reduce_from_mpmath(target)):
            return reduced
        is_function = type(target) is FunctionType
        reduced = super().reducer_override(_with_annotations(target) if is_function else target)
        if not isinstance(reduced, tuple) or len(reduced) < 6:  # It does not travel by value.
            return reduced
        if not is_function:
            _sent_classes[id(target)] = target
            return mend_class(target, *reduced)
        variables = reduced[2][1]["__globals__"]
        for name in names_in_strings(target):  # These are guesses, which must not fail a call.
            if name not in variables and _can_travel(target.__globals__[name]):
                variables[name] = target.__globals__[name]
        if asks_for_subclasses(target.__code__):  # It finds classes that it does not name.
            variables["_pilotjob_subclasses"] = _subclasses_in_main()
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
