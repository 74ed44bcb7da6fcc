"""Finds the variables that mark work which a module has done, as `is_loaded` does.

A `setattr` with a computed name also reaches what the module's own functions set. A node that got
such a flag, and not the work, would skip that work.
"""

from typing import Any

from pilotjob._assigner import ATTRIBUTE, Variable
from pilotjob._changes import pickle_plain
from pilotjob._targets import names_set_and_tested


def is_private(variable: Variable, depth: int = 0) -> bool:
    """Looks at the step with this index."""
    step = variable.steps[depth : depth + 1]
    return any(kind == ATTRIBUTE and name.startswith("_") for kind, name in step)


def _can_travel(variable: Variable, value: Any) -> bool:
    try:
        pickle_plain(value)
    except Exception:
        return False
    return not is_private(variable)


def flags_among(changes: dict[Variable, Any], source: str) -> list[Variable]:
    """`changes` are those of the module with this source. If its functions have done work that
    cannot travel, this returns what they test, and the rest of the work that a node will repeat."""
    changed, tested = names_set_and_tested(source)
    work = [each for each in changes if each.steps[0][1] in changed]
    if all(_can_travel(each, changes[each]) for each in work):
        return []
    public = (each for each in work if not is_private(each))
    return [each for each in public if each.steps[0][1] in tested or len(each.steps) > 1]
