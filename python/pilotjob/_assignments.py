"""Tells the user of what the main script assigns in other modules, as in `config.RATE = 0.1`.

Calls do not see that. It cannot be repeated for them, since its effect depends on which modules
were imported before it, and on which of the script's branches ran.
"""

import dis
import functools
import logging
import sys
import threading
import traceback
from collections.abc import Iterator
from types import CodeType, ModuleType


def _targets_in(code: CodeType) -> Iterator[list[str]]:
    """Gives the parts of each dotted name that the code assigns."""
    path: list[str] = []
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            path = [step.argval]
        elif step.opname == "LOAD_ATTR" and path:
            path.append(step.argval)
        elif step.opname != "EXTENDED_ARG":
            if step.opname == "STORE_ATTR" and path:
                yield [*path, step.argval]
            path = []


def _is_foreign_module(path: list[str], main: ModuleType) -> bool:
    """What a script assigns in the standard library, such as sys.stdout, is meant for itself."""
    found: object = main
    for name in path:
        found = vars(found).get(name) if isinstance(found, ModuleType) else None
    if not isinstance(found, ModuleType) or found is main:
        return False
    return found.__name__.partition(".")[0] not in sys.stdlib_module_names


@functools.lru_cache(maxsize=64)  # So each piece of code is reported once.
def _warn_of(code: CodeType, main: ModuleType) -> None:
    names = {".".join(path) for path in _targets_in(code) if _is_foreign_module(path[:-1], main)}
    if names:
        logging.getLogger("pilotjob").warning(
            "calls will not see what the script assigns to %s, since nodes do not run its top "
            "level; if they need that, assign it in the executor's initializer",
            ", ".join(sorted(names)),
        )


def warn_of_assignments() -> None:
    """Looks at the script's top level, and at those of its functions that are running."""
    main = sys.modules.get("__main__")
    innermost = sys._current_frames().get(threading.main_thread().ident or 0)
    for frame, _ in traceback.walk_stack(innermost):
        if main is not None and frame.f_globals is vars(main):
            _warn_of(frame.f_code, main)
