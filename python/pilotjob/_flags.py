"""Finds the variables that may mark work which a module has done, as `is_loaded` does.

A computed name or key in the script also reaches what the module's own functions set. A node that
got such a flag, and not the work, would skip that work.
"""

import linecache
from typing import Any

from pilotjob._assigner import ATTRIBUTE, Variable
from pilotjob._changes import Finding, Record, changes_in, look_at, pickle_plain
from pilotjob._modules import is_own, names_in
from pilotjob._targets import ANY_ATTRIBUTE, steps_of, steps_set_by_functions


def is_private(variable: Variable, depth: int = 0) -> bool:
    """Looks at the step with this index."""
    step = variable.steps[depth : depth + 1]
    return any(kind == ATTRIBUTE and name.startswith("_") for kind, name in step)


def _can_travel(variable: Variable, value: Any, depth: int = 0) -> bool:
    try:
        pickle_plain(value)
    except Exception:
        return False
    return not is_private(variable, depth)


def _look_at_all_of(module: str) -> Finding | None:
    try:
        return look_at((*steps_of(module), ANY_ATTRIBUTE), may_run_code=False)
    except Exception:  # Its package may have given its name to something else.
        return None


class Flags:
    def __init__(self) -> None:
        self._originals: dict[str, Record] = {}

    def watch(self, module: str) -> None:
        if is_own(module) and (finding := _look_at_all_of(module)):
            self._originals[module] = finding.record

    def among(self, changes: dict[Variable, Any], depth: int) -> list[Variable]:
        """`changes` are parts of one variable, which has `depth` steps."""
        module = next(iter(changes)).module if changes else ""
        if not is_own(module):
            return []
        names = names_in(module)
        steps = steps_set_by_functions("".join(linecache.getlines(names["__file__"], names)))
        public = (each for each in changes if not is_private(each, depth))
        flags = [each for each in public if not steps.isdisjoint(each.steps[depth:])]
        return flags if flags and self._has_work_that_stays(module, changes, depth) else []

    def _has_work_that_stays(self, module: str, changes: dict[Variable, Any], depth: int) -> bool:
        original, now = self._originals.get(module), _look_at_all_of(module)
        if original is None or now is None:
            return True
        return not all(_can_travel(*each, depth) for each in changes.items()) or not all(
            _can_travel(*each) for each in changes_in(now, original)
        )
