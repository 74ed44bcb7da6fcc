"""Finds in a script's syntax what it assigns in other modules, as in `config.RATE = 0.1`."""

import ast
import contextlib
import warnings
from collections.abc import Container, Iterator
from typing import NamedTuple

from pilotjob._assigner import ATTRIBUTE, CONTENTS, ITEM, Step

ANY_ATTRIBUTE: Step = (ATTRIBUTE, None)
ANY_ITEM: Step = (ITEM, ...)
ALL_CONTENTS: Step = (CONTENTS, None)

_CHANGERS = frozenset(
    {"add", "append", "clear", "discard", "extend", "insert", "pop", "remove", "update"}
)
_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef

Path = tuple[Step, ...]


class Target(NamedTuple):
    path: Path  # It begins with the name of a top-level module.
    imported: tuple[str, ...]  # The script imports these before it makes the assignment.


def _path_of(node: ast.AST) -> Path:
    """Returns the steps from a variable of the script, or none if any of them is computed."""
    match node:
        case ast.Name(name):
            return ((ATTRIBUTE, name),)
        case ast.Attribute(owner, name) if path := _path_of(owner):
            return *path, (ATTRIBUTE, name)
        case ast.Subscript(owner, ast.Constant(key)) if path := _path_of(owner):
            return *path, (ITEM, key)
    return ()


def _assigned_by(node: ast.AST) -> Iterator[tuple[ast.expr, Step]]:
    match node:
        case ast.Attribute(owner, name, ast.Store() | ast.Del()):
            yield owner, (ATTRIBUTE, name)
        case ast.Subscript(owner, key, ast.Store() | ast.Del()):
            yield owner, (ITEM, key.value) if isinstance(key, ast.Constant) else ANY_ITEM
        case ast.Call(ast.Name("setattr"), [owner, name, _]):
            yield owner, (ATTRIBUTE, name.value if isinstance(name, ast.Constant) else None)
        case ast.Call(ast.Attribute(owner, "update"), [ast.Dict(keys)], []) if all(
            isinstance(key, ast.Constant) for key in keys
        ):
            yield from ((owner, (ITEM, key.value)) for key in keys if isinstance(key, ast.Constant))
        case ast.Call(ast.Attribute(owner, method)) if method in _CHANGERS:
            yield owner, ALL_CONTENTS


def _nodes_of(scope: ast.AST) -> Iterator[ast.AST]:
    """Gives them in the order of the text, and leaves out the insides of functions."""
    pending = list(ast.iter_child_nodes(scope))[::-1]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, _FUNCTIONS):
            pending += reversed(list(ast.iter_child_nodes(node)))


def _tested_by(statement: ast.If) -> set[Path]:
    """`if x is None: x = make()` tests nothing in this sense, since x is all that it makes."""
    is_default = len(statement.body) == 1 and isinstance(statement.body[0], ast.Assign)
    return set() if is_default else set(map(_path_of, ast.walk(statement.test)))


def _steps_of(dotted: str) -> Path:
    return tuple((ATTRIBUTE, name) for name in dotted.split("."))


class _Scope:
    """What the top level or a function has imported so far, and under which names."""

    def __init__(self, package: str, outer: "_Scope | None" = None) -> None:
        self._package = package
        self._names: dict[object, Path] = dict(outer._names) if outer else {}
        self._starred: list[Path] = list(outer._starred) if outer else []
        self.imported: tuple[str, ...] = outer.imported if outer else ()

    def note(self, node: ast.AST) -> None:
        match node:
            case ast.Import(aliases):
                for alias in aliases:
                    top = alias.name.partition(".")[0]
                    self._names[alias.asname or top] = _steps_of(
                        (alias.asname and alias.name) or top
                    )
                    self.imported += (alias.name,)
            case ast.ImportFrom(module, aliases, level):
                base = self._package.rsplit(".", level - 1)[0] if level else ""
                module = ".".join(filter(None, [base, module]))
                self.imported += (module, *(f"{module}.{alias.name}" for alias in aliases))
                for alias in aliases:
                    if alias.name == "*":
                        self._starred.append(_steps_of(module))
                    self._names[alias.asname or alias.name] = _steps_of(f"{module}.{alias.name}")
            case ast.Assign([ast.Name(name)], value):
                for path in self.resolve(_path_of(value)):
                    self._names[name] = path

    def resolve(self, path: Path) -> list[Path]:
        """Returns the paths from modules that it may stand for."""
        if path and path[0][1] in self._names:
            return [self._names[path[0][1]] + path[1:]]
        return [module + path for module in self._starred if path]


def _targets_in(
    tree: ast.AST, scope: _Scope, package: str, running: Container[str]
) -> Iterator[Target]:
    # A function that tests a variable, does some work and then sets it, must do so on a node too.
    may_run_on_nodes = isinstance(tree, _FUNCTIONS) and tree.name not in running
    flags: set[Path] = set()
    functions = []
    for node in _nodes_of(tree):
        scope.note(node)
        if isinstance(node, _FUNCTIONS):
            functions.append(node)
        elif isinstance(node, ast.If) and may_run_on_nodes:
            flags |= _tested_by(node)
        for owner, step in _assigned_by(node):
            if (*_path_of(owner), step) not in flags:
                for path in scope.resolve(_path_of(owner)):
                    yield Target((*path, step), scope.imported)
    for function in functions:
        yield from _targets_in(function, _Scope(package, scope), package, running)


def find_targets(sources: list[str], package: str, running: Container[str]) -> list[Target]:
    """`sources` are a script, or the cells of a notebook. `running` are the names of the script's
    functions that have been called, and have not returned."""
    script = ast.Module([], [])
    for source in sources:
        # A cell may have been mistyped, and Python has given its warnings already.
        with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            script.body += ast.parse(source).body
    return list(_targets_in(script, _Scope(package), package, running))
