"""What the main script does to other modules: it imports them, and assigns their variables.

Only its top level counts, and those of its functions that are running. Another function may assign
a flag that stands for work done in this process.
"""

import dis
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import PosixPath
from types import CodeType, ModuleType
from typing import NamedTuple

_PLAIN_TYPES = frozenset({int, float, complex, bool, str, bytes, type(None), PosixPath})
_COLLECTIONS = (list, tuple, set, frozenset)


class Assignment(NamedTuple):
    module: str
    variable: str
    value: object  # This is the value that it has now.


def _is_plain(value: object, depth: int = 8) -> bool:
    if type(value) is dict:
        value = [*value, *value.values()]
    if type(value) in _COLLECTIONS and isinstance(value, _COLLECTIONS):
        return depth > 0 and (
            _PLAIN_TYPES.issuperset(map(type, value))
            or all(_is_plain(item, depth - 1) for item in value)
        )
    return type(value) in _PLAIN_TYPES


def _running_code(main: ModuleType) -> list[CodeType]:
    """The top level comes first."""
    innermost = sys._current_frames().get(threading.main_thread().ident or 0)
    frames = [frame for frame, _ in traceback.walk_stack(innermost)]
    return [frame.f_code for frame in reversed(frames) if frame.f_globals is vars(main)]


def _statements_in(code: CodeType) -> Iterator[str | tuple[str, ...]]:
    """Gives the name of what each import may import, and the parts of each dotted target."""
    package = ""
    path: list[str] = []
    is_augmented = False
    for step in dis.get_instructions(code):
        if step.opname == "IMPORT_NAME":
            yield (package := step.argval)
        elif step.opname == "IMPORT_FROM":
            yield f"{package}.{step.argval}"
        elif path and step.opname == ("LOAD_ATTR" if is_augmented else "STORE_ATTR"):
            yield *path, step.argval
        if step.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            path = [step.argval]
        elif step.opname == "LOAD_ATTR" and path:
            path.append(step.argval)
        elif step.opname not in ("EXTENDED_ARG", "COPY", "DUP_TOP"):
            path = []
        is_augmented = step.opname in ("COPY", "DUP_TOP")


def _assignment_to(target: tuple[str, ...], main: ModuleType) -> Assignment | None:
    *path, variable = target
    module: object = main
    for name in path:
        module = vars(module).get(name) if isinstance(module, ModuleType) else None
    if not isinstance(module, ModuleType) or sys.modules.get(module.__name__) is not module:
        return None
    is_assigned = module is not main and hasattr(module, variable)
    return Assignment(module.__name__, variable, getattr(module, variable)) if is_assigned else None


def top_level_of(main: ModuleType) -> list[str | Assignment]:
    """Returns the modules that it has imported, and its assignments, in their order. Those to one
    module are left out unless all are of plain data, since they may belong together."""
    statements = dict.fromkeys(
        each for code in _running_code(main) for each in _statements_in(code)
    )
    steps: list[str | Assignment] = []
    for statement in statements:
        if isinstance(statement, tuple):
            if assignment := _assignment_to(statement, main):
                steps.append(assignment)
        elif statement in sys.modules and statement.partition(".")[0] != "pilotjob":
            steps.append(statement)
    assignments = [each for each in steps if isinstance(each, Assignment)]
    left_out = {each.module for each in assignments if not _is_plain(each.value)}
    return [each for each in steps if isinstance(each, str) or each.module not in left_out]
