"""Finds in a script's syntax what it may assign in other modules, as in `config.RATE = 0.1`."""

import ast
import contextlib
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pilotjob._assigner import ATTRIBUTE, CONTENTS, ITEM, Step

ANY_ATTRIBUTE: Step = (ATTRIBUTE, None)
ANY_ITEM: Step = (ITEM, ...)
# A method of this kind changes a list, a set or a dict, and may mean anything to another object.
ANY_CONTENTS: Step = (CONTENTS, None)

_CHANGER = re.compile(
    "add|append|clear|discard|extend|insert|merge|pop|remove|reverse|setdefault|sort|update"
)
_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef

Path = tuple[Step, ...]


class Target(NamedTuple):
    path: Path  # It begins with the name of a top-level module.
    line: int
    imported: frozenset[str]  # The script imports these before it makes the assignment.


def _parse(source: str) -> list[ast.stmt]:
    # A cell may have been mistyped, and Python has given its warnings already.
    with contextlib.suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source).body
    return []


def _children_of(node: ast.AST) -> Iterable[ast.AST]:
    match node:
        case ast.Call(
            ast.Attribute(_, "run_cell_magic" | "run_line_magic"),
            [ast.Constant("time" | "capture"), *_, ast.Constant(str(code))],
        ):
            return _parse(code)
    return ast.iter_child_nodes(node)


def _nodes_of(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Gives them in the order of the text, and leaves out the insides of functions."""
    pending = list(roots)[::-1]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, _FUNCTIONS):
            pending += reversed(list(_children_of(node)))


def _path_of(node: ast.AST) -> Path:
    """Returns the steps from a variable of the script, or none if it does not begin with one."""
    match node:
        case ast.Name(name):
            return ((ATTRIBUTE, name),)
        case ast.Attribute(owner, "__dict__") | ast.Call(ast.Name("vars"), [owner]):
            step = ANY_ATTRIBUTE
        case ast.Attribute(owner, name):
            step = ATTRIBUTE, name
        case ast.Call(ast.Name("getattr" | "hasattr" | "setattr" | "delattr"), [owner, key, *_]):
            step = (ATTRIBUTE, key.value) if isinstance(key, ast.Constant) else ANY_ATTRIBUTE
        case ast.Subscript(owner, key):
            step = (ITEM, key.value) if isinstance(key, ast.Constant) else ANY_ITEM
        case _:
            return ()
    path = _path_of(owner)
    return path and (*path, step)


def _assigned_by(node: ast.AST) -> Path:
    match node:
        case (
            ast.Attribute(ctx=ast.Store() | ast.Del())
            | ast.Subscript(ctx=ast.Store() | ast.Del())
            | ast.Call(ast.Name("setattr" | "delattr"))
        ):
            return _path_of(node)
        case ast.AugAssign(ast.Name() as owner):
            return *_path_of(owner), ANY_CONTENTS
        case ast.Call(ast.Attribute(owner, method)) if _CHANGER.match(method):
            return (path := _path_of(owner)) and (*path, ANY_CONTENTS)
    return ()


def _flags_in(script: list[ast.stmt]) -> Iterator[ast.AST]:
    """Finds the second `ready` in `if not config.ready: load(); config.ready = True`. A function
    that does its work only once must do it on a node too."""
    every_node = ast.walk(ast.Module(script, []))
    functions = {node.name: node.body for node in every_node if isinstance(node, _FUNCTIONS)}
    for body in functions.values():
        for position, statement in enumerate(body):
            match statement:
                case ast.If(ast.UnaryOp(ast.Not(), flag), work):
                    pass
                case ast.If(flag, [ast.Return()]):
                    work = body[position + 1 :]
                case _:
                    continue
            calls = [node.func for node in _nodes_of(work) if isinstance(node, ast.Call)]
            called = [functions.get(getattr(each, "id", ""), []) for each in calls]
            for node in _nodes_of(sum(called, work) if calls else []):
                match node:
                    case ast.Assign([set_], ast.Constant(True)) if _path_of(set_) == _path_of(flag):
                        yield set_


def _steps_of(dotted: str) -> Path:
    return tuple((ATTRIBUTE, name) for name in dotted.split("."))


class _Scope:
    """What the top level or a function has imported so far, and under which names."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._names: dict[object, Path] = {}
        self._starred: frozenset[Path] = frozenset()
        self._imported: frozenset[str] = frozenset()
        self._imported_at_call: dict[str, frozenset[str]] = {}

    def targets_in(self, body: Iterable[ast.AST], flags: set[ast.AST]) -> Iterator[Target]:
        functions = []
        for node in _nodes_of(body):
            self._note(node)
            if isinstance(node, _FUNCTIONS):
                functions.append(node)
            elif node not in flags:
                for path in self._resolve(_assigned_by(node)):
                    yield Target(path, getattr(node, "lineno", 0), self._imported)
        for function in functions:
            inner = _Scope(self._package)
            inner._names, inner._starred = dict(self._names), self._starred
            inner._imported = self._imported_at_call.get(function.name, self._imported)
            yield from inner.targets_in(ast.iter_child_nodes(function), flags)

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.Import(aliases):
                for alias in aliases:
                    top = alias.name.partition(".")[0]
                    self._names[alias.asname or top] = _steps_of(
                        alias.name if alias.asname else top
                    )
                    self._imported |= {alias.name}
            case ast.ImportFrom(module, aliases, level):
                base = self._package.rsplit(".", level - 1)[0] if level else ""
                module = ".".join(filter(None, [base, module]))
                self._imported |= {module, *(f"{module}.{alias.name}" for alias in aliases)}
                for alias in aliases:
                    if alias.name == "*":
                        self._starred |= {_steps_of(module)}
                    self._names[alias.asname or alias.name] = _steps_of(f"{module}.{alias.name}")
            case ast.Assign([ast.Name(name)], value):
                for path in self._resolve(_path_of(value)):
                    self._names[name] = path
            case ast.arg(name):
                self._names.pop(name, None)
            case ast.Call(ast.Name(name)):
                self._imported_at_call.setdefault(name, self._imported)

    def _resolve(self, path: Path) -> list[Path]:
        """Returns the paths from modules that it may stand for."""
        if path and path[0][1] in self._names:
            return [self._names[path[0][1]] + path[1:]]
        return [module + path for module in self._starred if path]


def find_targets(sources: list[str], package: str) -> list[Target]:
    """`sources` are a script, or the cells of a notebook. Each path is given once."""
    script = [statement for source in dict.fromkeys(sources) for statement in _parse(source)]
    by_path: dict[Path, Target] = {}
    for target in _Scope(package).targets_in(script, set(_flags_in(script))):
        first = by_path.setdefault(target.path, target)
        by_path[target.path] = first._replace(line=min(first.line, target.line))
    return list(by_path.values())
