"""What a script has around its functions, which its calls must find as the script itself does."""

import sys

import pytest

from harness import ROOT, output_of

NEWEST_PYTHON = ROOT / "build/scikit-learn/bin/python"

needs_newest = pytest.mark.skipif(not NEWEST_PYTHON.exists(), reason="scripts/test installs it")

MODULES = {
    "state": "RATE, table, is_loaded = 1, [], False",
    "model": "from state import RATE",
    "noisy": "import warnings; warnings.warn('old')\nclass Own(UserWarning): pass",
}
# A top level, an expression, and what that gives.
SCRIPTS = {
    "arguments": ("import sys; sys.argv += ['{}', 'é' * 200_000]", "sys.argv[1]", "{}"),
    "a parser": (
        "import argparse, sys; sys.argv += ['--n', '7']\n"
        "def parse():\n p = argparse.ArgumentParser(); p.add_argument('--n')\n"
        " return p.parse_args()",
        "parse().n",
        "7",
    ),
    "variables of a module": (
        "import os.path, state; state.RATE += 1; os.path.extra = {'a': [1]}",
        "state.RATE, os.path.extra",
        "(2, {'a': [1]})",
    ),
    "an import before an assignment": ("import state, model; state.RATE = 2", "model.RATE", "1"),
    "an import after an assignment": (
        "import state; state.RATE = 2; import model",
        "model.RATE",
        "2",
    ),
    "a flag for work done": (
        "import state\ndef load():\n if not state.is_loaded: state.table.append(1)\n"
        " state.is_loaded = True\n return state.table\nload()",
        "load()",
        "[1]",
    ),
    "a warning that is excused": (
        "import warnings, noisy; warnings.simplefilter('error')\n"
        "warnings.simplefilter('ignore', noisy.Own)",
        "raises(warnings.warn, noisy.Own())",
        "None",
    ),
    "a call's own executor": (
        "import state; state.RATE = 2\ndef inner():\n"
        " with pilotjob.Executor() as own: return own.submit(lambda: state.RATE).result()",
        "inner()",
        "2",
    ),
    "a word that cannot travel": (
        "import threading; lock = threading.Lock()",
        "eval('1'), 'no lock'",
        "(1, 'no lock')",
    ),
    "a variable that is no data": (
        "import string, threading; string.lock = threading.Lock()",
        "len(string.digits)",
        "10",
    ),
    "decimal": ("import decimal; decimal.getcontext().prec = 3", "decimal.Decimal(1) / 3", "0.333"),
    "recursion": (
        "import sys; sys.setrecursionlimit(5000)\ndef down(n): return n and down(n - 1)",
        "down(3000)",
        "0",
    ),
    "long numbers": ("import sys; sys.set_int_max_str_digits(0)", "len(str(10**5000))", "5001"),
    "warnings as errors": (
        "import warnings; warnings.simplefilter('error'); warnings.filterwarnings('ignore', 'x')",
        "raises(warnings.warn, 'x'), raises(warnings.warn, 'y')",
        "(None, 'UserWarning')",
    ),
    "globals by name": ("A, B = 3, 4", "globals().get('A'), eval('B + 1')", "(3, 5)"),
    "a word that is no global": (
        "import threading; lock = threading.Lock()\nclass Model:\n def eval(self, _): return 1",
        "Model().eval('lock')",
        "1",
    ),
    "a query": (
        "K = 3\nclass Table:\n"
        " def query(self, text): return __import__('sys')._getframe(1).f_globals[text[5:]]",
        "Table().query('a > @K')",
        "3",
    ),
    "pickle": (
        "import pickle\nclass Model: pass\ndef pack(): pass",
        "[pickle.loads(pickle.dumps(each)) is each for each in (Model, pack)]",
        "[True, True]",
    ),
    "a pool of its own": (
        "import multiprocessing\ndef double(x): return 2 * x",
        "multiprocessing.get_context('fork').Pool(1).map(double, [4])",
        "[8]",
    ),
    "a module of its own class": (
        "import json, types; json.__class__ = type('Lazy', (types.ModuleType,), {})",
        "json.dumps(1)",
        "1",
    ),
}
NEWEST_SCRIPTS = {
    "numpy": (
        "import numpy; numpy.seterr(all='raise')",
        "raises(numpy.divide, 1, 0)",
        "FloatingPointError",
    ),
    "mpmath": ("import mpmath; mpmath.mp.dps = 3", "str(mpmath.mpf(1) / 3)", "0.333"),
    "names from mpmath": (
        "from mpmath import mp, mpf, pi, sqrt; mp.dps = 20",
        "str(sqrt(mpf(2)) + pi), mp.dps",
        "('4.5558062159628882873', 20)",
    ),
    "an undefined annotation": (
        "def f(x: Missing = 2, *, y: Missing = 3): return x * y\n"
        "def g(n):\n def local(x: Missing): return x + n\n return local\nh = g(1)",
        "f(), h(1)",
        "(6, 2)",
    ),
    "a forward reference": (
        "import dataclasses\n@dataclasses.dataclass\nclass Node:\n rest: Node | Missing = None",
        "Node(Node())",
        "Node(rest=Node(rest=None))",
    ),
    "a type statement": (
        "import dataclasses\ntype Row = list[int]\n@dataclasses.dataclass\nclass Table: row: Row",
        "Row.__value__, Table([1])",
        "(list[int], Table(row=[1]))",
    ),
}


@pytest.mark.parametrize(
    ("python", "script"),
    [pytest.param(sys.executable, script, id=name) for name, script in SCRIPTS.items()]
    + [
        pytest.param(NEWEST_PYTHON, script, id=f"newest-{name}", marks=needs_newest)
        for name, script in (SCRIPTS | NEWEST_SCRIPTS).items()
    ],
)
def test_a_call_finds_what_the_top_level_has_set_up(pilot, python, script):
    top_level, expression, result = script
    for name, text in MODULES.items():
        (pilot.home / f"{name}.py").write_text(text)
    code = f"""import pilotjob
{top_level}
def raises(function, *args):
    try: function(*args)
    except Exception as error: return type(error).__name__
def work(): return {expression}
with pilotjob.Executor(1) as pool:
    for future in [pool.submit(work) for _ in range(3)]: print(future.result())
print(work())"""
    assert output_of(pilot, code, python) == [result] * 4


@needs_newest
def test_a_library_that_has_its_defaults_is_not_imported_for_a_call(pilot):
    code = """import mpmath, numpy, pilotjob
with pilotjob.Executor(1) as pool:
    print(pool.submit(lambda: {"mpmath", "numpy"} & set(__import__("sys").modules)).result())"""
    assert output_of(pilot, code, NEWEST_PYTHON) == ["set()"]


@needs_newest
def test_a_class_behind_a_type_statement_is_sent_as_it_is_now(pilot):
    code = """import os, pilotjob
class Item: x = 1
type Items = list[Item]
def read(item: Items): return item.x
with pilotjob.Executor(1) as pool:
    pool.submit(os.system, "until [ -e go ]; do sleep 0.01; done")
    futures = [pool.submit(read, Item()) for Item.x in (1, 1, 1, 2)]
    open("go", "w").close()
    print(*(future.result() for future in futures))"""
    assert output_of(pilot, code, NEWEST_PYTHON) == ["1 1 1 2"]
