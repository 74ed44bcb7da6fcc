"""Finds in a script's syntax what it may assign in other modules, as in `config.RATE = 0.1`."""

import ast
import contextlib
import enum
import functools
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pilotjob._assigner import ABSENT, ATTRIBUTE, CONTENTS, ITEM, Step
from pilotjob._remote_functions import FUNCTIONS, Running, find_remote_functions

ANY_ATTRIBUTE: Step = (ATTRIBUTE, None)
ANY_ITEM: Step = (ITEM, ...)
# A method of this kind changes a list, a set or a dict, and may mean anything to another object.
ANY_CONTENTS: Step = (CONTENTS, None)

_REMOVER = re.compile("clear|discard|pop|remove")
_CHANGER = re.compile("add|append|extend|insert|merge|reverse|setdefault|sort|update")

Path = tuple[Step, ...]
Constants = tuple[object, ...] | None
# For each of the script's globals that now holds a module, this gives the module's name.
Held = dict[str, str]


class Maker(enum.IntEnum):
    """Says who makes an assignment. Of several to one variable, the greatest counts."""

    NODE = 0  # A function that may run on nodes makes it.
    SCRIPT = 1
    BOTH = 2  # The script calls such a function too, and nodes must not find its work done already.


class Target(NamedTuple):
    path: Path  # It begins with the name of a top-level module.
    line: int
    imported: frozenset[str]  # The script imports these before it makes the assignment.
    only: Constants  # If these are known, any other value is the work of other code.
    maker: Maker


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
        case ast.Assign(targets, value):  # _assigned_by() sees the targets themselves here.
            return [value, *(part for each in targets for part in ast.iter_child_nodes(each))]
    return ast.iter_child_nodes(node)


def _nodes_of(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Gives them in the order of the text, and leaves out the insides of functions."""
    pending = list(roots)[::-1]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, FUNCTIONS):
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


def _keys_written_in(call: ast.Call) -> list[object]:
    """Returns the keys of a call to update(), or none if any is computed."""
    keys: list[ast.expr | None] = []
    for argument in call.args:
        keys += argument.keys if isinstance(argument, ast.Dict) else [None]
    keys += [ast.Constant(each.arg) if each.arg else None for each in call.keywords]
    written: list[object] = [each.value for each in keys if isinstance(each, ast.Constant)]
    return written if len(written) == len(keys) else []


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
        case ast.Call(ast.Attribute(owner, "update")) if keys := _keys_written_in(node):
            return [((*_path_of(owner), ANY_CONTENTS, (ITEM, key)), None) for key in keys]
        case ast.Call(ast.Attribute(owner, method)) if _REMOVER.match(method):
            return [((*_path_of(owner), ANY_CONTENTS), (ABSENT,))]
        case ast.Call(ast.Attribute(owner, method)) if _CHANGER.match(method):
            return [((*_path_of(owner), ANY_CONTENTS), None)]
    return []


def _literal_in(arguments: list[ast.expr]) -> str:
    match arguments:
        case [ast.Constant(str(text))]:
            return text
    return ""


def _steps_of(dotted: str) -> Path:
    return tuple((ATTRIBUTE, name) for name in dotted.split("."))


class _Scope:
    """What the top level or a function has imported so far, and under which names."""

    def __init__(self, package: str, held: Held) -> None:
        self._package, self._held = package, held
        self._names: dict[object, Path] = {}
        self._modules: set[str] = set()
        self._starred: frozenset[Path] = frozenset()
        self._imported: frozenset[str] = frozenset()
        self._imported_at_call: dict[str, frozenset[str]] = {}

    def targets_in(
        self, body: Iterable[ast.AST], remote: dict[ast.AST, bool], maker: Maker
    ) -> Iterator[Target]:
        functions = []
        for node in _nodes_of(body):
            self._note(node)
            if isinstance(node, FUNCTIONS):
                functions.append(node)
            for assigned, only in _assigned_by(node):
                for path in self._resolve(assigned):
                    yield Target(
                        path,
                        getattr(node, "lineno", 0),
                        self._imported,
                        None if ANY_ITEM in path[:-1] else only,  # It may be inside an item.
                        maker,
                    )
        for function in functions:
            inner = _Scope(self._package, {})
            inner._names, inner._starred = dict(self._names), self._starred
            inner._imported = self._imported_at_call.get(function.name, self._imported)
            its_maker = maker
            if function in remote:
                its_maker = Maker.BOTH if remote[function] else Maker.NODE
            yield from inner.targets_in(ast.iter_child_nodes(function), remote, its_maker)

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.Import(aliases):
                for alias in aliases:
                    top = alias.name.partition(".")[0]
                    self._names[alias.asname or top] = _steps_of(
                        alias.name if alias.asname else top
                    )
                    self._imported |= {alias.name}
                    self._modules.add(alias.asname or top)
            case ast.ImportFrom(module, aliases, level):
                base = self._package.rsplit(".", level - 1)[0] if level else ""
                module = ".".join(filter(None, [base, module]))
                self._imported |= {module, *(f"{module}.{alias.name}" for alias in aliases)}
                for alias in aliases:
                    if alias.name == "*":
                        self._starred |= {_steps_of(module)}
                    self._names[alias.asname or alias.name] = _steps_of(f"{module}.{alias.name}")
            case ast.Assign(_, ast.Constant(None)):
                pass  # It often follows an import that may fail.
            case ast.Assign(_, ast.Call(ast.Attribute(_, "reload") | ast.Name("reload"))):
                pass
            case ast.Assign(
                [ast.Name(name)],
                ast.Call(ast.Attribute(_, "import_module") | ast.Name("import_module"), arguments),
            ) if module := _literal_in(arguments) or self._held.get(name):
                self._names[name] = _steps_of(module)
                self._imported |= {module}
            case ast.Assign([ast.Name(name)]) if name in self._modules:
                pass  # The script may still mean the module elsewhere.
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


def find_targets(sources: list[str], package: str, running: Running, held: Held) -> list[Target]:
    """`sources` are a script, or the cells of a notebook. Each path is given once."""
    script = [statement for source in dict.fromkeys(sources) for statement in _parse(source)]
    remote = find_remote_functions(script, running)
    by_path: dict[Path, Target] = {}
    for each in _Scope(package, held).targets_in(script, remote, Maker.SCRIPT):
        first = by_path.get(each.path, each)
        by_path[each.path] = first._replace(
            line=min(first.line, each.line),
            only=first.only and each.only and tuple({*first.only, *each.only}),
            maker=max(first.maker, each.maker),
        )
    return list(by_path.values())


def names_set_and_tested(source: str) -> tuple[set[object], set[object]]:
    """Returns the variables that a module's functions may change, and those that they test."""
    everything = ast.walk(ast.Module(_parse(source), []))
    changed: set[object] = set()
    tested: set[object] = set()
    for function in (each for each in everything if isinstance(each, FUNCTIONS)):
        nodes = list(ast.walk(function))
        variables = (node for node in nodes if isinstance(node, ast.Name))
        bound = {each.id for each in variables if not isinstance(each.ctx, ast.Load)}
        bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
        declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        owners = {path[0][1] for node in nodes for path, _ in _assigned_by(node) if path}
        tests = (each for node in nodes if isinstance(node, ast.If) for each in ast.walk(node.test))
        local = bound - declared
        changed |= (owners | bound) - local
        tested |= {each.id for each in tests if isinstance(each, ast.Name)} - local
    return changed, tested
