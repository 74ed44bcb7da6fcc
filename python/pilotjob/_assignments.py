"""Packs the values that the main script has assigned in other modules: see _assigner.py.

The script's syntax says where to look, but not whether an assignment has run. A comparison with the
value that the module began with says that. So this begins to watch as soon as it is imported.
"""

import contextlib
import functools
import linecache
import logging
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import Any, cast

from pilotjob._assigner import ABSENT, ATTRIBUTE, Assignment, ImportWatcher, Variable
from pilotjob._changes import Record, changes_in, look_at, pickle_plain
from pilotjob._flags import flags_among, is_private
from pilotjob._packing import UNPACKER
from pilotjob._selection import Candidate, LeftOut, select
from pilotjob._targets import Held, Maker, Path, Target, find_targets

_ALWAYS_LOCAL = "__main__", "__mp_main__", "pilotjob"
_STANDARD_LIBRARY = linecache.__file__.removesuffix("linecache.py")

# These are the arguments of an Assignment.
PackedAssignment = tuple[str, Path, frozenset[str], bytes]


def _names_in(module: str) -> dict[str, Any]:
    """A lazy module would be loaded by an ordinary look at its attributes."""
    with contextlib.suppress(AttributeError, KeyError):
        return cast(dict[str, Any], object.__getattribute__(sys.modules[module], "__dict__"))
    return {}


def _is_own(module: str) -> bool:
    """Whether it is one of the user's files, and not installed."""
    path = str(_names_in(module).get("__file__") or _STANDARD_LIBRARY)
    return "-packages/" not in path and not path.startswith(_STANDARD_LIBRARY)


def _is_standard(module: str) -> bool:
    """What a script assigns there, such as sys.stdout, is meant for itself."""
    top = module.partition(".")[0]
    return top in _ALWAYS_LOCAL or (top in sys.stdlib_module_names and not _is_own(top))


def _own_imports_until(imported: frozenset[str]) -> frozenset[str]:
    """Returns the user's modules that were complete by then. sys.modules has them in that order."""
    names = list(sys.modules)
    last = max((index for index, name in enumerate(names) if name in imported), default=-1)
    return frozenset(name for name in names[: last + 1] if _is_own(name) and not _is_standard(name))


def _origin_of(module: str, name: str) -> str:
    """A call may use matplotlib.rcParams, and never import pyplot, through which that was set."""
    value = _names_in(module).get(name, ABSENT)
    holders = (each for each in list(sys.modules) if _names_in(each).get(name) is value)
    return next((each for each in holders if not _is_standard(each)), module)


def _modules_on(path: Path) -> Iterator[str]:
    """Gives the names that its beginnings would have as modules."""
    for length in range(1, len(path)):
        if path[length - 1][0] != ATTRIBUTE:
            return
        yield ".".join(str(name) for _, name in path[:length])


def _frames_of(names: dict[str, Any]) -> list[FrameType]:
    """Returns the frames of this thread and the main one that run code with these globals."""
    innermost = sys._getframe(), sys._current_frames().get(threading.main_thread().ident or 0)
    stacks = map(traceback.walk_stack, innermost)
    return [frame for stack in stacks for frame, _ in stack if frame.f_globals is names]


def _held(names: dict[str, Any]) -> Held:
    modules = ((name, each) for name, each in list(names.items()) if type(each) is ModuleType)
    return {name: vars(each).get("__name__", "") for name, each in modules}


def _text_of(names: dict[str, Any]) -> str:
    if names.get("__file__"):
        return "".join(linecache.getlines(names["__file__"], names))
    return sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-c"] else ""


class _Script:
    def __init__(self) -> None:
        names = _names_in("__main__")
        self._text = _text_of(names)
        self._originals: dict[Path, Record] = {}
        self._awaited: dict[str, list[Path]] = {}
        line = max((frame.f_lineno or 0 for frame in _frames_of(names)), default=sys.maxsize)
        for target in find_targets([self._text], names.get("__package__") or "", (), {}):
            if target.line > line:  # An assignment further up may have run already.
                self._record(target.path)
            for module in _modules_on(target.path):
                if module not in sys.modules:
                    self._awaited.setdefault(module, []).append(target.path)
        ImportWatcher(self._awaited, self._run).install()

    def candidates(self) -> Iterator[Candidate]:
        names = _names_in("__main__")
        # With -m, a package may import us before its __main__ begins. IPython's cells are in _ih.
        sources = [self._text or _text_of(names), *names.get("_ih", [])]
        running = {(each.f_code.co_name, each.f_code.co_firstlineno) for each in _frames_of(names)}
        origin_of = functools.cache(_origin_of)
        for target in find_targets(sources, names.get("__package__") or "", running, _held(names)):
            with contextlib.suppress(Exception):  # The assignment may never have run.
                if candidate := self._candidate_for(target, origin_of):
                    yield candidate

    def _candidate_for(self, target: Target, origin_of: Callable[..., str]) -> Candidate | None:
        original = self._originals.get(target.path)
        if target.maker == Maker.NODE and original is None:
            return None
        now = look_at(target.path, may_run_code=True)
        if now is None or _is_standard(module := now.variable.module):
            return None
        own = map(id, _names_in("__main__").values())  # Calls get copies of these.
        if now.is_opaque and (target.maker != Maker.SCRIPT or id(now.record.value) in own):
            return None
        depth = len(now.variable.steps)
        found = {each: value for each, value in changes_in(now, original) if each.steps}
        flags = []
        if found and depth == 0 and _is_own(module):
            flags = flags_among(found, _text_of(_names_in(module)))
        changes = {}
        for each, value in found.items():
            if each not in flags and not is_private(each, depth):
                origin = origin_of(module, each.steps[0][1]) if len(each.steps) > 1 else module
                changes[Variable(origin, each.steps)] = value
        return Candidate(target, now, changes, flags)

    def _record(self, path: Path) -> None:
        self._originals.pop(path, None)
        with contextlib.suppress(Exception):
            if not _is_standard(path[0][1]) and (finding := look_at(path, may_run_code=False)):
                self._originals[path] = finding.record

    def _run(self, module: Any) -> None:
        module.__spec__.loader.exec_module(module)
        for path in self._awaited.pop(module.__spec__.name, []):
            self._record(path)


@functools.cache  # So each is reported once.
def _warn(variable: str, reason: str) -> None:
    logging.getLogger("pilotjob").warning(
        "calls will not see what the script assigns to %s, since %s; if they need it, assign it in "
        "the executor's initializer",
        variable,
        reason,
    )


def pack_assignments(has_initializer: bool) -> list[PackedAssignment]:
    """Warns of what it must leave out, unless there is an initializer, which may assign that."""
    if _script is None:  # A call hands on what it has been given.
        given: list[Assignment] = sys.modules[UNPACKER].assigner.assignments
        return [(*each.variable, each.earlier, each.value) for each in given]
    earlier = functools.cache(_own_imports_until)
    packed = []
    left_out: LeftOut = {}
    for variable, (target, value) in select(list(_script.candidates()), left_out).items():
        try:
            pickle_plain(variable.steps)
            packed.append((*variable, earlier(target.imported), pickle_plain(value)))
        except Exception as error:
            left_out.setdefault(target.path, (str(variable), str(error)))
    for name, reason in [] if has_initializer else left_out.values():
        _warn(name, reason)
    return packed


_script = None if UNPACKER in sys.modules else _Script()
