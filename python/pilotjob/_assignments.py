"""Packs the present values of what the main script assigns in other modules: see _assigner.py.

The assignments themselves cannot be repeated on nodes, since they depend on all the script does.
"""

import contextlib
import functools
import linecache
import logging
import sys
import threading
import traceback
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from pilotjob._assigner import ABSENT, ATTRIBUTE, CONTENTS, ITEM, Step, follow_step, read_step
from pilotjob._packing import UNPACKER
from pilotjob._pickling import copy_of
from pilotjob._sharing import WithSharedFiles
from pilotjob._targets import ALL_CONTENTS, ANY_ATTRIBUTE, ANY_ITEM, Path, find_targets
from pilotjob._values import Value, Values

_COLLECTIONS = dict, list, set, OrderedDict, defaultdict, Counter
_STANDARD_LIBRARY = linecache.__file__.removesuffix("linecache.py")


class _Variable(NamedTuple):
    module: str
    steps: Path

    def __str__(self) -> str:
        forms = {ATTRIBUTE: ".{}", ITEM: "[{!r}]", CONTENTS: ""}
        return self.module + "".join(forms[kind].format(key) for kind, key in self.steps)

    def wholes(self) -> Iterator["_Variable"]:
        """Gives the variables that it is a part of."""
        for length in range(1, len(self.steps)):
            whole = self.steps[:length]
            yield _Variable(self.module, whole)
            if self.steps[length:] != (ALL_CONTENTS,):
                yield _Variable(self.module, (*whole, ALL_CONTENTS))


class _Found(NamedTuple):
    value: Any
    earlier: frozenset[str]  # These modules are imported with the value that it had before.


def _sources_of(main: ModuleType) -> list[str]:
    names = vars(main)
    cells = names.get("_ih", [])  # IPython keeps its input there.
    if "__file__" in names:
        return ["".join(linecache.getlines(names["__file__"], names)), *cells]
    words = sys.orig_argv
    return cells or ([words[words.index("-c") + 1]] if "-c" in words[:-1] else [])


def _running_functions(main: ModuleType) -> set[str]:
    innermost = sys._current_frames().get(threading.main_thread().ident or 0)
    frames = (frame for frame, _ in traceback.walk_stack(innermost))
    return {frame.f_code.co_name for frame in frames if frame.f_globals is vars(main)}


def _is_standard(module: str) -> bool:
    """What a script assigns there, such as sys.stdout, is meant for itself."""
    return module.partition(".")[0] in {"__main__", "pilotjob"} or (
        module.partition(".")[0] in sys.stdlib_module_names and not _is_own(module)
    )


def _is_own(module: str) -> bool:
    """Whether it is one of the user's files, and not installed."""
    # A lazy module would be loaded by an ordinary look at its attributes.
    with contextlib.suppress(AttributeError, KeyError, TypeError):
        path = object.__getattribute__(sys.modules[module], "__dict__")["__file__"]
        return "-packages/" not in path and not path.startswith(_STANDARD_LIBRARY)
    return False


def _imported_until(imported: tuple[str, ...]) -> frozenset[str]:
    """Returns the user's modules that were complete by then. sys.modules has them in that order."""
    names = list(sys.modules)
    last = max((names.index(name) for name in imported if name in sys.modules), default=-1)
    return frozenset(name for name in names[: last + 1] if name != "__main__" and _is_own(name))


def _expand(owner: Any, step: Step) -> list[Step]:
    """Returns the steps to all that an assignment with a computed name or key may have changed."""
    if step == ANY_ATTRIBUTE:
        public = ((name, value) for name, value in vars(owner).items() if name[0] != "_")
        return [
            (ATTRIBUTE, name)
            for name, value in public
            if not callable(value) and not isinstance(value, ModuleType)
        ]
    if step not in (ANY_ITEM, ALL_CONTENTS):
        return [step]
    if type(owner) in _COLLECTIONS:
        return [ALL_CONTENTS]
    # A library's own kind of dict may not survive being emptied, or the copying of a sentinel.
    items = dict.items(owner) if isinstance(owner, dict) else {}.items()
    return [(ITEM, key) for key, value in items if type(value) is not object]


def _is_stored(owner: Any, step: Step) -> bool:
    """Whether the step finds what the owner holds, and not what some code makes of it."""
    kind, key = step
    return isinstance(owner, dict | list) if kind == ITEM else key in getattr(owner, "__dict__", ())


def _variables_at(path: Path, earlier: frozenset[str]) -> Iterator[tuple[_Variable, _Found]]:
    """Gives what the path names now. It raises if the path leads nowhere."""
    module, start = path[0][1], 1
    owner = sys.modules[module]
    holder = None
    for position, step in enumerate(path[1:], 2):
        if holder and step[0] == ITEM and not _is_stored(owner, step) and _is_own(module):
            # It may be a table or an array, or a database, to which nodes must not write again.
            yield holder
            return
        if position == len(path):
            break
        is_stored, owner = _is_stored(owner, step), follow_step(owner, step)
        if isinstance(owner, ModuleType) and sys.modules.get(owner.__name__) is owner:
            module, start, holder = owner.__name__, position, None
        elif is_stored:
            holder = _Variable(module, path[start:position]), _Found(owner, frozenset())
    for step in [] if _is_standard(module) else _expand(owner, path[-1]):
        yield _Variable(module, (*path[start:-1], step)), _Found(read_step(owner, step), earlier)


def _by_value(value: Any, main: ModuleType) -> Any:
    """After functools.wraps, a function of the script has the name of the one that it replaces."""
    is_renamed = type(value) is FunctionType and value.__module__ != "__main__"
    return copy_of(value) if is_renamed and value.__globals__ is vars(main) else value


def _assigned() -> Iterator[tuple[_Variable, frozenset[str], list[Any]]]:
    if unpacker := sys.modules.get(UNPACKER):  # A call hands on what it has been given.
        for each in unpacker.assigner.assignments:
            yield _Variable(each.module, each.steps), each.earlier, unpacker.load(each.value)
        return
    main = sys.modules["__main__"]
    earlier = functools.cache(_imported_until)
    found: dict[_Variable, _Found] = {}
    package = vars(main).get("__package__") or ""
    for path, imported in find_targets(_sources_of(main), package, _running_functions(main)):
        with contextlib.suppress(Exception):  # The assignment may never have run.
            for variable, each in _variables_at(path, earlier(imported)):
                found.setdefault(variable, each)
    for variable, (value, modules) in found.items():
        if found.keys().isdisjoint(variable.wholes()):
            yield variable, modules, [] if value is ABSENT else [_by_value(value, main)]


@functools.cache  # So each is reported once.
def _warn(variable: str, reason: str) -> None:
    logging.getLogger("pilotjob").warning(
        "calls will not see the script's value of %s (%s); if they need it, assign it in the "
        "executor's initializer",
        variable,
        reason,
    )


def pack_assignments(values: Values) -> tuple[list[tuple[Any, ...]], list[Value]]:
    """Returns the arguments of each Assignment, and the large values that those refer to."""
    assignments: list[tuple[Any, ...]] = []
    large: list[Value] = []
    for variable, earlier, value in _assigned():
        try:
            packed = values.pack(WithSharedFiles(value))
        except OSError:
            raise
        except Exception as error:  # Calls often open a file or a connection of their own.
            _warn(str(variable), str(error))
        else:
            assignments.append((*variable, earlier, packed.data))
            large += packed.values
    return assignments, large
