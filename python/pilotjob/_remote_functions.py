"""Finds in a script's syntax the functions that may run on nodes."""

import ast
from collections.abc import Collection, Iterable, Iterator

FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef

# These are the names and first lines of functions that have been called, and have not returned.
Running = Collection[tuple[str, int]]


def _walk(root: ast.AST) -> Iterator[ast.AST]:
    """Leaves out annotations, since they neither pass a class nor call it."""
    pending = [root]
    for node in pending:
        yield node
        hint = getattr(node, "annotation", None) or getattr(node, "returns", None)
        pending += (child for child in ast.iter_child_nodes(node) if child is not hint)


def _names_in(nodes: Iterable[ast.AST]) -> set[str]:
    """The name of an attribute begins with a dot."""
    named = (node for node in nodes if isinstance(node, ast.Name | ast.Attribute))
    return {node.id if isinstance(node, ast.Name) else f".{node.attr}" for node in named}


def _passed_names(nodes: list[ast.AST]) -> set[str]:
    not_passed: set[ast.AST] = set()
    names = {".__call__"}
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(_, "set_defaults"), _, keywords):  # argparse's subcommands
                not_passed.update(each.value for each in keywords)
            case ast.Call(part) | ast.Attribute(part):
                not_passed.add(part)
            case ast.Lambda():
                names |= _names_in(ast.walk(node))
    return names | _names_in(node for node in nodes if node not in not_passed)


def _first_line_of(function: ast.FunctionDef | ast.AsyncFunctionDef) -> int:
    return function.decorator_list[0].lineno if function.decorator_list else function.lineno


def _called_by(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Call(ast.Name("map" | "filter"), [function, *_]) | ast.Call(function):
            return [function]
    return []


def _used_by(names: set[str], by_name: dict[str, list[ast.AST]]) -> set[ast.AST]:
    found: set[ast.AST] = set()
    pending, unseen = set(names), dict(by_name)
    while pending:
        for function in unseen.pop(pending.pop(), []):
            found.add(function)
            pending |= _names_in(_walk(function))
    return found


def find_remote_functions(script: list[ast.stmt], running: Running) -> dict[ast.AST, bool]:
    """Returns all that the script passes to something, and all that those use, and for each whether
    the script also calls it. It leaves out the `running` ones."""
    nodes = list(_walk(ast.Module(script, [])))
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    class_of = {member: each.name for each in classes for member in each.body}
    by_name: dict[str, list[ast.AST]] = {}
    for node in nodes:
        if isinstance(node, FUNCTIONS) and (node.name, _first_line_of(node)) not in running:
            for name in (f".{node.name}", class_of[node]) if node in class_of else (node.name,):
                by_name.setdefault(name, []).append(node)
    remote = _used_by(_passed_names(nodes), by_name)
    inside = {node for function in remote for node in ast.walk(function)}
    calls = (each for node in nodes if node not in inside for each in _called_by(node))
    local = _used_by(_names_in(calls), by_name)
    return {function: function in local for function in remote}
