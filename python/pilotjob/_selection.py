"""Decides which changes in other modules are the script's own, so that calls must get them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pilotjob._assigner import Variable
from pilotjob._changes import Finding
from pilotjob._targets import ANY_CONTENTS, Maker, Path, Target

# For each target that has some, this holds a variable that calls will not get, and the reason.
LeftOut = dict[Path, tuple[str, str]]

_REMOTE = "a function that may run on nodes changes it"
_FOREIGN = "code outside the script changes it too"


class Candidate(NamedTuple):
    """A target, and all that has changed within its reach."""

    target: Target
    finding: Finding
    changes: dict[Variable, Any]
    flags: list[Variable]  # These have changed too, and may mark work that their module has done.

    def unlike_its_constants(self) -> set[Variable]:
        """Returns the changes that this target cannot have made."""
        if not self.target.only or self.finding.is_opaque:
            return set()
        constants = set(map(id, self.target.only))
        return {
            variable
            for variable, value in self.changes.items()
            if variable.steps[-1] != ANY_CONTENTS and id(value) not in constants
        }


def _wholes_of(variable: Variable) -> Iterator[Variable]:
    for length in range(1, len(variable.steps)):
        yield (whole := Variable(variable.module, variable.steps[:length]))
        if whole.part(ANY_CONTENTS) != variable:
            yield whole.part(ANY_CONTENTS)


def select(candidates: list[Candidate], left_out: LeftOut) -> dict[Variable, tuple[Target, Any]]:
    """Targets overlap, as `d.clear()` and `d["a"] = 1` do, so each variable is judged by all."""
    barred = {
        variable
        for each in candidates
        if each.target.maker == Maker.BOTH and not each.finding.is_in_place
        for variable in each.changes
    }
    own = [each for each in candidates if each.target.maker == Maker.SCRIPT]
    explained = {name for each in own for name in each.changes.keys() - each.unlike_its_constants()}
    chosen: dict[Variable, tuple[Target, Any]] = {}
    for each in own:
        if each.unlike_its_constants() <= explained:
            for variable, value in each.changes.items():
                if variable not in barred:
                    chosen.setdefault(variable, (each.target, value))

    def is_missing(variable: Variable) -> bool:
        return chosen.keys().isdisjoint([variable, *_wholes_of(variable)])

    for target, finding, changes, flags in candidates:
        if any(is_missing(each) for each in changes if target.maker != Maker.SCRIPT):
            left_out[target.path] = str(finding.variable), _REMOTE
        elif any(is_missing(each) for each in changes if each not in barred):
            left_out[target.path] = str(finding.variable), _FOREIGN
        elif missing := [each for each in flags if is_missing(each) and each not in barred]:
            left_out[target.path] = str(missing[0]), _FOREIGN
    return {
        name: each for name, each in chosen.items() if chosen.keys().isdisjoint(_wholes_of(name))
    }
