"""Gives the variables of other modules the values that the main script has assigned to them.

Nothing is imported for this: a module gets its values when a call imports it. Some modules were
imported before the script made an assignment, and may have copied the old value. While one of those
is being imported here, the old value is put back.

This travels as text, in front of _interpreter.py.
"""

import collections
import copy
import pickle
import sys
from collections.abc import Callable, Collection
from typing import Any

ATTRIBUTE, ITEM, CONTENTS = range(3)
ABSENT = object()

Step = Any  # It is one of those three kinds, and a name or a key.


class Variable(collections.namedtuple("Variable", "module steps")):
    def __str__(self) -> str:
        forms = {ATTRIBUTE: ".{}", ITEM: "[{!r}]", CONTENTS: ""}
        return f"{self.module}{''.join(forms[kind].format(key) for kind, key in self.steps)}"

    def part(self, step: Step) -> "Variable":
        return Variable(self.module, (*self.steps, step))


def read_step(owner: Any, step: Step) -> Any:
    kind, key = step
    if kind == CONTENTS:
        return copy.copy(owner)
    if kind == ITEM:
        # Reading a sentinel makes matplotlib choose a backend.
        stored = dict.get(owner, key)
        return stored if type(stored) is object else owner.get(key, ABSENT)
    # Reading it from the class would unwrap a static method, and find a base's attribute.
    return vars(owner).get(key, ABSENT) if isinstance(owner, type) else getattr(owner, key, ABSENT)


def write_step(owner: Any, step: Step, value: Any) -> None:
    kind, key = step
    if kind == CONTENTS:
        owner.clear()
        (owner.update if isinstance(owner, dict | set) else owner.extend)(value)
    elif value is ABSENT:
        owner.__delitem__(key) if kind == ITEM else delattr(owner, key)
    else:
        owner.__setitem__(key, value) if kind == ITEM else setattr(owner, key, value)


def follow_step(owner: Any, step: Step) -> Any:
    if step[0] == ATTRIBUTE:
        return getattr(owner, step[1])
    if step[1] not in owner:  # A defaultdict would grow.
        raise KeyError(step[1])
    return owner[step[1]]


def are_equal(one: Any, other: Any) -> bool:
    try:
        return one is other or (
            type(one) is type(other) and pickle.dumps(one) == pickle.dumps(other)
        )
    except Exception:
        return False


class WatchedLoader:
    """Stands in for a module's loader until the module is run."""

    def __init__(self, loader: Any, run: Callable[[Any], None]) -> None:
        self._loader, self._run = loader, run

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__spec__.loader = module.__loader__ = self._loader
        self._run(module)


class ImportWatcher:
    """A finder that hands the modules with these names to `run`, which must execute them."""

    def __init__(self, names: Collection[str], run: Callable[[Any], None]) -> None:
        self._names, self._run = names, run

    def install(self) -> None:
        if self._names:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in self._names:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := hasattr(finder, "find_spec") and finder.find_spec(name, path, target):
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = WatchedLoader(spec.loader, self._run)  # type: ignore[assignment]
                return spec
        return None


class Assignment:
    def __init__(self, module: str, steps: tuple[Step, ...], earlier: frozenset[str], value: bytes):
        """`earlier` are the modules that were imported before it. `value` is a pickle, or empty if
        the script has deleted the variable."""
        self.variable, self.earlier, self.value = Variable(module, steps), earlier, value
        names = module.split(".")
        self.packages = {".".join(names[: end + 1]) for end in range(len(names))}
        self.is_made = self.is_under_way = False
        self.other: list[Any] = []  # This holds the value that is not in place just now.

    def swap(self) -> None:
        other = self.other or [pickle.loads(self.value) if self.value else ABSENT]
        owner = sys.modules[self.variable.module]
        *way, last = self.variable.steps
        for step in way:
            owner = follow_step(owner, step)
        present = read_step(owner, last)
        # An equal copy would no longer be the object that other variables refer to.
        if not are_equal(present, other[0]):
            write_step(owner, last, other[0])
        self.other, self.is_made = [present], not self.is_made


class Assigner:
    def __init__(self) -> None:
        self.assignments: list[Assignment] = []
        self._importing: list[str] = []

    def begin(self, assignments: list[tuple[Any, ...]]) -> None:
        self.assignments = [Assignment(*each) for each in assignments]
        watched = {name for each in self.assignments for name in each.packages | each.earlier}
        ImportWatcher(watched, self._run).install()
        self._catch_up()

    def _catch_up(self) -> None:
        """Makes the assignments that are due, and undoes the others."""
        for each in self.assignments:
            is_due = not any(
                name in each.packages or name in each.earlier for name in self._importing
            )
            if (
                each.is_made == is_due
                or each.is_under_way
                or each.variable.module not in sys.modules
            ):
                continue
            each.is_under_way = True  # It may import modules too. If it fails, it stays so.
            try:
                each.swap()
            except Exception as error:
                message = f"cannot give {each.variable} the script's value: {error!r}"
                print(f"pilotjob: {message}", file=sys.stderr)
            else:
                each.is_under_way = False

    def _run(self, module: Any) -> None:
        name = module.__spec__.name
        self._importing.append(name)
        try:
            for each in self.assignments:
                if each.variable.module == name:
                    each.is_made, each.is_under_way, each.other = False, False, []
            self._catch_up()
            module.__spec__.loader.exec_module(module)
        finally:
            self._importing.remove(name)
            self._catch_up()
