"""Finds in a script's syntax what it may assign in other modules, as in `config.RATE = 0.1`."""

import ast
import contextlib
import functools
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from pilotjob._assigner import ABSENT, ATTRIBUTE, CONTENTS, ITEM, Step

ANY_ATTRIBUTE: Step = (ATTRIBUTE, None)
ANY_ITEM: Step = (ITEM, ...)
# A method of this kind changes a list, a set or a dict, and may mean anything to another object.
ANY_CONTENTS: Step = (CONTENTS, None)

_REMOVER = re.compile("clear|discard|pop|remove")
_CHANGER = re.compile("add|append|extend|insert|merge|reverse|setdefault|sort|update")
_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef

Path = tuple[Step, ...]
Constants = tuple[object, ...] | None


class Target(NamedTuple):
    path: Path  # It begins with the name of a top-level module.
    line: int
    imported: frozenset[str]  # The script imports these before it makes the assignment.
    only: Constants  # If these are known, any other value is the work of other code.


@functools.cache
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
        case ast.Assign(targets, value):  # _assigned_by() has seen all but the parts of a tuple.
            return [value, *(each for each in targets if isinstance(each, ast.Tuple | ast.List))]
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


def _assigned_by(node: ast.AST) -> list[tuple[Path, Constants]]:
    match node:
        case ast.Assign(targets, value):
            # A setter may convert any other constant.
            is_flag = isinstance(value, ast.Constant) and isinstance(value.value, bool | None)
            only = (ast.literal_eval(value),) if is_flag else None
            return [(_path_of(each), only) for each in targets if not isinstance(each, ast.Name)]
        case ast.Attribute(ctx=ast.Del()) | ast.Subscript(ctx=ast.Del()):
            return [(_path_of(node), (ABSENT,))]
        case (
            ast.Attribute(ctx=ast.Store())
            | ast.Subscript(ctx=ast.Store())
            | ast.Call(ast.Name("setattr" | "delattr"))
        ):
            return [(_path_of(node), None)]
        case ast.AugAssign(ast.Name() as owner):
            return [((*_path_of(owner), ANY_CONTENTS), None)]
        case ast.Call(ast.Attribute(owner, method)) if _REMOVER.match(method):
            return [((*_path_of(owner), ANY_CONTENTS), (ABSENT,))]
        case ast.Call(ast.Attribute(owner, method)) if _CHANGER.match(method):
            return [((*_path_of(owner), ANY_CONTENTS), None)]
    return []


def _names_in(nodes: Iterable[ast.AST]) -> set[str]:
    named = (node for node in nodes if isinstance(node, ast.Name | ast.Attribute))
    return {node.id if isinstance(node, ast.Name) else node.attr for node in named}


def _remote_functions(script: list[ast.stmt], running: Collection[str]) -> set[str]:
    """Names those that may run on nodes: all that the script hands to something, and all that they
    use. Such a function makes its own assignments there, and must not find them made already."""
    nodes = list(ast.walk(ast.Module(script, [])))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    found = _names_in(node for node in nodes if node not in called) | {"__call__"}
    uses: dict[str, set[str]] = {}
    for node in nodes:
        if isinstance(node, ast.Lambda):
            found |= _names_in(ast.walk(node))
        elif isinstance(node, _FUNCTIONS) and node.name not in running:
            uses.setdefault(node.name, set()).update(_names_in(ast.walk(node)))
    pending = list(found := found & uses.keys())
    while pending:
        pending += (new := (uses[pending.pop()] & uses.keys()) - found)
        found |= new
    return found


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

    def targets_in(self, body: Iterable[ast.AST], remote: set[str]) -> Iterator[Target]:
        functions = []
        for node in _nodes_of(body):
            self._note(node)
            if isinstance(node, _FUNCTIONS) and node.name not in remote:
                functions.append(node)
            for assigned, only in _assigned_by(node):
                for path in self._resolve(assigned):
                    known = None if ANY_ITEM in path[:-1] else only  # It may be inside an item.
                    yield Target(path, getattr(node, "lineno", 0), self._imported, known)
        for function in functions:
            inner = _Scope(self._package)
            inner._names, inner._starred = dict(self._names), self._starred
            inner._imported = self._imported_at_call.get(function.name, self._imported)
            yield from inner.targets_in(ast.iter_child_nodes(function), remote)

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
            case ast.Assign(_, ast.Constant(None)):
                pass  # This often follows an import that may fail.
            case ast.Assign([ast.Name(name)], value):
                self._names[name] = next(iter(self._resolve(_path_of(value))), ())
            case ast.arg(name):
                self._names[name] = ()
            case ast.Call(ast.Name(name)):
                self._imported_at_call.setdefault(name, self._imported)

    def _resolve(self, path: Path) -> list[Path]:
        """Returns the paths from modules that it may stand for."""
        if not path or path[0][0] != ATTRIBUTE:
            return []
        if (start := self._names.get(path[0][1])) is not None:
            return [start + path[1:]] if start else []
        return [module + path for module in self._starred]


def find_targets(sources: list[str], package: str, running: Collection[str] | None) -> list[Target]:
    """`sources` are a script, or the cells of a notebook. `running` names the script's functions
    that have been called and have not returned. With None, no function is left out."""
    script = [statement for source in dict.fromkeys(sources) for statement in _parse(source)]
    remote = set() if running is None else _remote_functions(script, running)
    by_path: dict[Path, Target] = {}
    for each in _Scope(package).targets_in(script, remote):
        first = by_path.get(each.path, each)
        only = first.only and each.only and (*first.only, *each.only)
        by_path[each.path] = first._replace(line=min(first.line, each.line), only=only)
    return list(by_path.values())
