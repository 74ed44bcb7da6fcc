"""Enough of HTCondor's ClassAd language for requirements and policies.

An ad maps names to expressions, as text. Undefined is None.
"""

import ast
import operator
import re
import time

from backend import unmodelled

TOKEN = r'"(?:[^"\\]|\\.)*"|[\w.]+|=[?!]=|[<>=!]=|&&|\|\||\S'
PYTHON = {"&&": "and", "||": "or", "!": "~", "=?=": "is", "=!=": "is not", "isnt": "is not"}
CONSTANTS = {"true": True, "false": False, "undefined": None}
OPERATORS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
}


def quote(text):
    return '"' + str(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def parse(text):
    """Translate to Python's syntax, which is close. Raises SyntaxError."""
    words = []
    for token in re.findall(TOKEN, text):
        if token in "?{[":
            unmodelled(f"the expression {text}")
        if token in "#'" or token in ("and", "or", "not"):
            raise SyntaxError(text)
        words.append(PYTHON.get(token, token))
    return ast.parse(" ".join(words), mode="eval").body


def lookup(name, my, target=None):
    for ad, other in ((my, target), (target or {}, my)):
        for key, text in ad.items():
            if key.lower() == name.lower():
                return evaluate(parse(str(text)), ad, other)
    return int(time.time()) if name.lower() == "currenttime" else None


def evaluate(node, my, target):
    def value(child):
        return evaluate(child, my, target)

    match node:
        case ast.Constant(constant):
            return constant
        case ast.Name(name) if name.lower() in CONSTANTS:
            return CONSTANTS[name.lower()]
        case ast.Name(name):
            return lookup(name, my, target)
        case ast.Attribute(ast.Name(scope), name) if scope.lower() in ("my", "target"):
            return lookup(name, my if scope.lower() == "my" else target or {})
        case ast.Call(ast.Name("time"), []):
            return int(time.time())
        case ast.UnaryOp(ast.Invert() | ast.USub() as sign, operand):
            if (result := value(operand)) is None:
                return None
            return -result if isinstance(sign, ast.USub) else not result
        case ast.BoolOp(kind, operands):
            results, decisive = list(map(value, operands)), isinstance(kind, ast.Or)
            if any(result is not None and bool(result) == decisive for result in results):
                return decisive
            return None if None in results else not decisive
        case ast.Compare(left, [ast.Is() | ast.IsNot() as kind], [right]):
            return (value(left) == value(right)) == isinstance(kind, ast.Is)
        case ast.Compare(left, [kind], [right]) | ast.BinOp(left, kind, right) if (
            type(kind) in OPERATORS
        ):
            pair = [v.lower() if isinstance(v, str) else v for v in (value(left), value(right))]
            if None in pair or isinstance(pair[0], str) != isinstance(pair[1], str):
                return None
            return OPERATORS[type(kind)](*pair)
    unmodelled(f"the expression {ast.unparse(node)}")
