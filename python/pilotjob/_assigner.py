"""Gives the variables of other modules the values that the main script has assigned to them.

Nothing is imported for this: a module gets its values when a call imports it. Some modules were
imported before the script made an assignment, and may have copied the old value. While one of those
is being imported here, the old value is put back.

This travels as text, in front of _interpreter.py.
"""

import copy
import sys
from collections.abc import Callable
from typing import Any

ATTRIBUTE, ITEM, CONTENTS = range(3)
ABSENT = object()

Step = Any  # It is one of those three kinds, and a name or a key.


def read_step(owner: Any, step: Step) -> Any:
    kind, key = step
    if kind == CONTENTS:
        return copy.copy(owner)
    if kind == ITEM and isinstance(owner, dict):
        # Reading a sentinel makes matplotlib choose a backend.
        stored = dict.get(owner, key)
        return stored if type(stored) is object else owner.get(key, ABSENT)
    if kind == ITEM:
        try:
            return owner[key]
        except LookupError:
            return ABSENT
    # Reading it from the class would unwrap a static method, and find a base's attribute.
    return vars(owner).get(key, ABSENT) if isinstance(owner, type) else getattr(owner, key, ABSENT)


def write_step(owner: Any, step: Step, value: Any) -> None:
    kind, key = step
    if kind == CONTENTS:
        owner.clear()
        (owner.extend if isinstance(owner, list) else owner.update)(value)
    elif value is not ABSENT:
        owner.__setitem__(key, value) if kind == ITEM else setattr(owner, key, value)
    elif read_step(owner, step) is not ABSENT:
        owner.__delitem__(key) if kind == ITEM else delattr(owner, key)


def follow_step(owner: Any, step: Step) -> Any:
    return getattr(owner, step[1]) if step[0] == ATTRIBUTE else owner[step[1]]


class Assignment:
    def __init__(self, module: str, steps: tuple[Step, ...], earlier: frozenset[str], value: bytes):
        """`earlier` are the modules that were imported before it. `value` is a packed list, which
        is empty if the script has deleted the variable."""
        self.module, self.steps, self.earlier, self.value = module, steps, earlier, value
        self.is_made = False
        self.other: list[Any] | None = None  # This holds the value that is not in place just now.

    def swap(self, other: Any) -> None:
        owner = sys.modules[self.module]
        for step in self.steps[:-1]:
            owner = follow_step(owner, step)
        present = read_step(owner, self.steps[-1])
        write_step(owner, self.steps[-1], other)
        self.other, self.is_made = [present], not self.is_made


class WatchedLoader:
    """Stands in for a module's loader until the module is run."""

    def __init__(self, loader: Any, run: Callable[[Any], None]) -> None:
        self._loader, self._run = loader, run

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__spec__.loader = module.__loader__ = self._loader
        self._run(module)


class Assigner:
    """It is also the finder that watches the imports."""

    def __init__(self, load: Callable[[bytes], Any]) -> None:
        self.assignments: list[Assignment] = []
        self._load = load
        self._watched: set[str] = set()
        self._importing: list[str] = []
        self._under_way: list[Assignment] = []
        self.is_behind = False  # An assignment has failed, and no call may run without it.

    def begin(self, assignments: list[tuple[Any, ...]]) -> None:
        self.assignments = [Assignment(*each) for each in assignments]
        self._watched = {name for each in self.assignments for name in (each.module, *each.earlier)}
        if assignments and self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        self.catch_up()

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in self._watched:
            return None
        finders = [
            each for each in sys.meta_path if each is not self and hasattr(each, "find_spec")
        ]
        spec = next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = WatchedLoader(spec.loader, self._run)  # type: ignore[assignment]
        return spec

    def catch_up(self) -> None:
        """Makes the assignments that are due, and undoes the others."""
        self.is_behind = True
        for each in self.assignments:
            is_early = any(name == each.module or name in each.earlier for name in self._importing)
            is_due = each.module in sys.modules and not is_early
            if each.is_made == is_due or each.module not in sys.modules or each in self._under_way:
                continue
            self._under_way.append(each)
            try:  # Either step may import modules too.
                each.other = each.other or self._load(each.value) or [ABSENT]
                each.swap(*each.other)
            finally:
                self._under_way.pop()
        self.is_behind = False

    def _run(self, module: Any) -> None:
        name = module.__spec__.name
        self._importing.append(name)
        try:
            for each in self.assignments:
                if each.module == name:
                    each.is_made, each.other = False, None
            self.catch_up()
            module.__spec__.loader.exec_module(module)
        finally:
            self._importing.remove(name)
            self.is_behind = True
        self.catch_up()
