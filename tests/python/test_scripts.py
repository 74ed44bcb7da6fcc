"""What a script has around its functions, which its calls must find as the script itself does."""

import sys

import pytest

from harness import NEWEST_PYTHON, needs_newest, output_of

NOISY = "import warnings; warnings.warn('old')\nclass Own(UserWarning): pass"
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
    "a warning that is excused": (
        "import warnings, noisy; warnings.simplefilter('error')\n"
        "warnings.simplefilter('ignore', noisy.Own)",
        "raises(warnings.warn, noisy.Own())",
        "None",
    ),
    "a module that warns as it is imported": (
        "import warnings, noisy; warnings.simplefilter('error')",
        "raises(warnings.warn, noisy.Own())",
        "Own",
    ),
    "a call's own executor": (
        "import sys; sys.argv.append('x')\ndef inner():\n"
        " with pilotjob.Executor() as own: return own.submit(lambda: sys.argv[-1]).result()",
        "inner()",
        "x",
    ),
    "a word that cannot travel": (
        "import threading; lock = threading.Lock()",
        "eval('1'), 'no lock'",
        "(1, 'no lock')",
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
    (pilot.home / "noisy.py").write_text(NOISY)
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
