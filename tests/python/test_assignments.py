"""What a script assigns in other modules, which its calls must see as its own code does."""

import sys

import pytest

from harness import NEWEST_PYTHON, needs_newest, output_of

MODULES = {
    "config.py": """import array, os, types
RATE, OPTIONS, FILES, PID, READY, LOG = 1, {"size": 1}, ["a"], os.getpid(), False, None
settings, table = types.SimpleNamespace(depth=1), {}
class Model: scale = 1
class Strict(dict):
    def clear(self): raise TypeError
    def get(self, key, default): return +self[key]
strict = Strict(a=1, automatic=object())
weights = array.array("i", [1, 1])
class Store:
    def __getitem__(self, name): return open(name).read()
    def __setitem__(self, name, text): print(text, end="", file=open(name, "w"))
store = Store()
class Lazy:
    def __setattr__(self, name, value):
        import copier
        vars(self)[name] = vars(self).get(name, []) + value
lazy = Lazy()
def rate(): return RATE
def size(): return OPTIONS["size"]
def load(): table["x"] = 1""",
    "copier.py": "from config import RATE, weights\ndef default(rate=2 * RATE): return rate",
    "plugin.py": "import config; config.FILES.append('plugin'); config.RATE = 5",
    "package/__init__.py": "",
    "package/inner.py": "RATE = 1",
}
# A top level, an expression, and what that gives.
SCRIPTS = {
    "a variable": ("import config; config.RATE = 2", "config.RATE, config.rate()", "(2, 2)"),
    "a new variable": ("import config as c; c.NEW, c.RATE = 3, 4", "c.NEW, c.RATE", "(3, 4)"),
    "an increase": ("import config; config.RATE += 2", "config.RATE", "3"),
    "a deletion": ("import config; del config.RATE", "hasattr(config, 'RATE')", "False"),
    "a branch not taken": ("import config\nif not config: config.RATE = 2", "config.RATE", "1"),
    "a function that has returned": (
        "def set_up(rate):\n import config\n config.RATE = rate\nset_up(2)",
        "__import__('config').RATE",
        "2",
    ),
    "a default": (
        "import config\ndef set_up():\n if config.LOG is None: config.LOG = 'x'\nset_up()",
        "config.LOG",
        "x",
    ),
    "setattr": ("import config\nfor n in ['RATE']: setattr(config, n, 2)", "config.RATE", "2"),
    "an item": ("from config import OPTIONS, size; OPTIONS['size'] = 2", "size()", "2"),
    "a star": ("from config import *; OPTIONS['size'] = 2", "size()", "2"),
    "an alias": ("import config; o = config.OPTIONS; o.update(size=2)", "config.size()", "2"),
    "a list": ("import config; config.FILES.insert(0, 'b')", "config.FILES", "['b', 'a']"),
    "a library's dict": (
        "import config; config.strict.update(dict(a=2))",
        "config.strict['a']",
        "2",
    ),
    "a slice": (
        "import config, copier; config.weights[:1] = config.array.array('i', [2])",
        "list(config.weights), list(copier.weights)",
        "([2, 1], [2, 1])",
    ),
    "an object": ("import config; config.settings.depth = 2", "config.settings.depth", "2"),
    "a part of a new value": (
        "import config\ndef part(): config.LOG['a'] = 2\ndef whole(): config.LOG = {}\n"
        "whole(); part()",
        "config.LOG",
        "{'a': 2}",
    ),
    "a sentinel": (
        "import config; config.strict['automatic'] = 2",
        "config.strict['automatic']",
        "2",
    ),
    "a setter that imports": ("import config, copier; config.lazy.a = [2]", "config.lazy.a", "[2]"),
    "a class": ("from config import Model; Model.scale = 2", "Model().scale", "2"),
    "a submodule": ("import package.inner; package.inner.RATE = 2", "package.inner.RATE", "2"),
    "a wrapper": (
        "import config, functools\nold = config.size\n@functools.wraps(old)\n"
        "def new(): return old() + 1\nconfig.size = new",
        "config.size()",
        "2",
    ),
    "a large value": ("import config; config.RATE = 'x' * 2**20", "len(config.RATE)", "1048576"),
    "a copy made before": (
        "import config, copier; config.RATE = 2",
        "config.RATE, copier.RATE, copier.default()",
        "(2, 1, 2)",
    ),
    "a copy made after": (
        "import config; config.RATE = 2; import copier",
        "copier.RATE, copier.default(), config.RATE",
        "(2, 4, 2)",
    ),
    "a copy that only the call makes": (
        "import config; config.RATE = 2",
        "__import__('copier').RATE",
        "2",
    ),
    "a value from an earlier module": (
        "import config, copier; config.RATE = copier.default",
        "config.RATE()",
        "2",
    ),
    "a change by another module": (
        "import config, plugin; config.FILES.append('b'); config.RATE = 2",
        "config.FILES, plugin.config.RATE",
        "(['a', 'plugin', 'b'], 2)",
    ),
    "a flag for work that is done": (
        "import config\ndef table():\n if not config.READY:\n  config.load(); config.READY = True\n"
        " return config.table\ntable()",
        "table()",
        "{'x': 1}",
    ),
    "what is not assigned": (
        "import config, os; config.RATE = 2",
        "config.PID == os.getpid(), type(config.__loader__).__name__",
        "(True, 'SourceFileLoader')",
    ),
    "a call's own executor": (
        "import config; config.RATE = 2\ndef inner():\n"
        " with pilotjob.Executor() as own: return own.submit(lambda: config.RATE).result()",
        "inner()",
        "2",
    ),
}


@pytest.fixture
def home(pilot):
    (pilot.home / "package").mkdir()
    for name, text in MODULES.items():
        (pilot.home / name).write_text(text)
    return pilot


@pytest.mark.parametrize(
    "python", [sys.executable, pytest.param(NEWEST_PYTHON, marks=needs_newest, id="newest")]
)
@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_a_call_sees_what_the_script_has_assigned(home, python, script):
    top_level, expression, result = script
    code = f"""import pilotjob
{top_level}
def work(): return {expression}
with pilotjob.Executor(1) as pool:
    for future in [pool.submit(work) for _ in range(2)]: print(future.result())
print(work())"""
    assert output_of(home, code, python) == [result] * 3


def test_the_values_are_those_of_the_first_call_or_of_the_latest_reload(home):
    (home.home / "script.py").write_text("""import config, importlib, pilotjob
with pilotjob.Executor(1) as pool:
    for config.RATE in 2, 3: print(pool.submit(config.rate).result())
    importlib.reload(config)
    print(pool.submit(config.rate).result())""")
    code = "import os, sys; os.execv(sys.executable, [sys.executable, 'script.py'])"
    assert output_of(home, code) == ["2", "2", "1"]


def test_the_initializer_and_calls_may_assign_over_it(home):
    code = """import config, copier, pilotjob
config.RATE = 2
def add(): config.RATE += 10
with pilotjob.Executor(1, initializer=add) as pool:
    pool.submit(add)
    print(pool.submit(lambda: (__import__("copier").RATE, config.RATE)).result())"""
    assert output_of(home, code) == ["(1, 22)"]


def test_nodes_do_not_write_again_to_what_is_kept_outside(home):
    code = """import config, pilotjob
config.store["count"] = 0
def add(): config.store["count"] = int(config.store["count"]) + 1
with pilotjob.Executor(1, max_tasks_per_child=1) as pool:
    for _ in range(3): pool.submit(add).result()
print(config.store["count"])"""
    assert output_of(home, code) == ["3"]


def test_no_module_is_imported_for_an_assignment(home):
    code = """import config, pilotjob, sys
config.RATE = 2
with pilotjob.Executor(1) as pool: print(pool.submit(lambda: "config" in sys.modules).result())"""
    assert output_of(home, code) == ["False"]


def test_no_call_runs_without_an_assignment_that_has_failed(home):
    code = """import config, copier, pilotjob
class Bad:
    def __reduce__(self): return int, ("bad",)
config.RATE = Bad()
with pilotjob.Executor(1) as pool:
    for function in copier.default, config.rate, config.rate:
        print(type(pool.submit(function).exception()).__name__)"""
    assert output_of(home, code) == ["ValueError"] * 3


def test_a_value_that_cannot_be_pickled_is_named_once(home):
    code = """import config, logging, pilotjob, sys, threading
logging.basicConfig(stream=sys.stdout, format="%(message)s")
config.LOG, config.RATE = threading.Lock(), 2
for _ in range(2):
    with pilotjob.Executor(1) as pool:
        print(pool.submit(lambda: (config.LOG, config.RATE)).result())"""
    warning, *results = output_of(home, code)
    assert "will not see the script's value of config.LOG (cannot pickle" in warning
    assert results == ["(None, 2)"] * 2
