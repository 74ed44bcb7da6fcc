"""Finds what the main script assigns in other modules, as in `config.RATE = 0.1`."""

import dis
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import PosixPath
from types import CodeType, ModuleType

_PLAIN_TYPES = (int, float, complex, bool, str, bytes, type(None), PosixPath)


def _is_plain(value: object, depth: int = 8) -> bool:
    if type(value) is dict:
        value = [*value, *value.values()]
    if isinstance(value, (list, tuple, set, frozenset)) and type(value).__module__ == "builtins":
        return depth > 0 and all(_is_plain(item, depth - 1) for item in value)
    return type(value) in _PLAIN_TYPES


def _targets_in(code: CodeType) -> Iterator[tuple[str, ...]]:
    """Gives the parts of each dotted name that the code assigns, or any function within it."""
    path: list[str] = []
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            path = [step.argval]
        elif step.opname == "LOAD_ATTR" and path:
            path.append(step.argval)
        elif step.opname != "EXTENDED_ARG":
            if step.opname == "STORE_ATTR" and path:
                yield *path, step.argval
            path = []
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _targets_in(inner)


def assignments_of(main: ModuleType) -> Iterator[tuple[str, str, object]]:
    """Gives a module's name, its variable, and the value now, if that is plain data."""
    innermost = sys._current_frames().get(threading.main_thread().ident or 0)
    frames = [frame for frame, _ in traceback.walk_stack(innermost)]
    scripts = [frame.f_code for frame in frames if frame.f_globals is vars(main)]
    for *path, variable in dict.fromkeys(_targets_in(scripts[-1]) if scripts else ()):
        module: object = main
        for name in path:
            module = vars(module).get(name) if isinstance(module, ModuleType) else None
        if isinstance(module, ModuleType) and sys.modules.get(module.__name__) is module:
            value = getattr(module, variable, module)
            if _is_plain(value):
                yield module.__name__, variable, value
