"""What a script assigns in other modules, which its calls must see as its own code does."""

import sys

import pytest

from harness import NEWEST_PYTHON, needs_newest, output_of

MODULES = {
    "config.py": """import os, random, types
RATE, OPTIONS, FILES, PID, READY, LOG = 1, {"size": 1}, ["a"], os.getpid(), False, None
settings, table = types.SimpleNamespace(depth=1), {}
class Model: scale = 1
class Strict(dict):
    def clear(self): raise TypeError
    def get(self, key, default): return +self[key]
strict = Strict(a=1, automatic=object())
MODE = EXACT = object()
nested, generator = {"inner": {"a": 1, "b": 1}, "pid": os.getpid()}, random.Random()
class Store:
    def __setitem__(self, name, value): pass
store = Store()
class Lazy:
    def __setattr__(self, name, value):
        import copier
        vars(self)[name] = vars(self).get(name, []) + value
class Text:
    def __setattr__(self, name, value): vars(self)[name] = str(value)
lazy, text = Lazy(), Text()
def rate(): return RATE
def size(): return OPTIONS["size"]
def note_pid(): return table.setdefault("pid", os.getpid())
def prepare():
    global READY
    if not READY: load(); READY = True
def load(): table["x"] = 1""",
    "model.py": """RATE, NAME, STATE, _model = 1, None, {"ready": False, "size": 1}, {}
def set_rate(rate):
    global RATE; RATE = rate
def pad(size):
    if size % 2: size += 1
def predict(name):
    global NAME, _model
    if NAME != name: NAME, _model = name, {"x": 42}
    return _model.get("x")
def score():
    if not STATE["ready"]: _model["y"] = 42; STATE["ready"] = True
    return _model.get("y")""",
    "copier.py": "from config import OPTIONS, RATE, table\ndef default(rate=2 * RATE): return rate",
    "plugin.py": "import config; config.FILES.append('plugin'); config.RATE = 5",
    "package/__init__.py": "def __getattr__(name): raise AttributeError(name)",
    "package/inner.py": "import os; RATE, PID = 1, os.getpid()",
}
LOG_TO_STDOUT = "import logging, sys; logging.basicConfig(stream=sys.stdout)\n"
# A top level, an expression, and what that gives.
SCRIPTS = {
    "a variable": ("import config; config.RATE = 2", "config.RATE, config.rate()", "(2, 2)"),
    "a new variable": ("import config as c; c.NEW, c.RATE = 3, 4", "c.NEW, c.RATE", "(3, 4)"),
    "an increase": ("import config; config.RATE += 2", "config.RATE", "3"),
    "a deletion": ("import config; del config.RATE", "hasattr(config, 'RATE')", "False"),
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
    "a branch not taken": (
        "import config, os\nif not config: config.PID = config.MODE = 2",
        "config.PID == os.getpid(), config.MODE is config.EXACT",
        "(True, True)",
    ),
    "computed names": (
        "import config, copier, os\nfor n in ['RATE']: setattr(config, n, 2)\n"
        "vars(config).update(NEW=3); config.OPTIONS['size'] = 4",
        "config.RATE, config.NEW, copier.OPTIONS['size'], config.PID == os.getpid()",
        "(2, 3, 4, True)",
    ),
    "a computed key": (
        "import config, os\nfor n in ['inner']: config.nested[n]['a'] = 2\n"
        "del config.nested[n]['b']",
        "config.nested['inner'], config.nested['pid'] == os.getpid()",
        "({'a': 2}, True)",
    ),
    "a shorter list": (
        "from config import FILES; del FILES[0]",
        "__import__('config').FILES",
        "[]",
    ),
    "a longer list": (
        "from config import FILES; FILES += ['b']",
        "__import__('config').FILES",
        "['a', 'b']",
    ),
    "another module's name for it": (
        "from copier import OPTIONS; OPTIONS['size'] = 2",
        "__import__('config').size()",
        "2",
    ),
    "plain objects": (
        "import argparse, config, pathlib; config.LOG = argparse.Namespace(out=pathlib.Path('a'))",
        "config.LOG.out.with_suffix('.b')",
        "a.b",
    ),
    "a test before it": (
        "import config\ndef set_up():\n if not config.READY: repr(1)\n config.READY = True\n"
        "set_up()",
        "config.READY",
        "True",
    ),
    "a copy made after a function": (
        "import config\ndef set_up(): config.RATE = 2\nset_up(); import copier",
        "copier.RATE",
        "2",
    ),
    **{
        f"a flag for work that is done {name}": (
            f"import config\ndef prepare():\n {text}\nprepare()",
            "prepare() or config.table",
            "{'x': 1}",
        )
        for name, text in {
            "inside": "if not getattr(config, 'READY', 0): config.load(); config.READY = True",
            "below": "if config.READY: return\n config.load(); config.READY = True",
            "elsewhere": "if not config.READY: load()\n"
            "def load(): config.load(); config.READY = True",
        }.items()
    },
    "a local variable with a module's name": (
        "import config\ndef f(key):\n config = {}; config['a'] = 1\n for os in [{}]: os[key] = 1\n"
        "import copier as os",
        "config.RATE",
        "1",
    ),
    "a flag that its module has set": (
        "import config; config.READY = False; config.prepare()",
        "config.prepare() or config.table",
        "{'x': 1}",
    ),
    "a cache that its module has filled": (
        "import config, os; config.table.clear(); config.note_pid()",
        "config.note_pid() == os.getpid()",
        "True",
    ),
    "a setter that converts": ("import config; config.text.a = 2", "repr(config.text.a)", "'2'"),
    "a submodule of a lazy package": (
        "import package.inner, os\nif not os: package.inner.PID = 1",
        "package.inner.PID == os.getpid()",
        "True",
    ),
    "a flag that a constructor sets": (
        "import config\nclass Loader:\n def __init__(self):\n"
        "  if not config.READY: config.load(); config.READY = True\nLoader()\n"
        "if not config: config.READY = True",
        "Loader() and config.table",
        "{'x': 1}",
    ),
    "a subcommand": (
        "import argparse, config\ndef load(): config.RATE = 2\ndef command(): load()\n"
        "argparse.ArgumentParser().set_defaults(run=command); command(); config.load",
        "config.RATE",
        "2",
    ),
    "a module's name, used again": (
        "import config\nclass Other: config = {}\nconfig.table.setdefault('a', {})['b'] = 2",
        "config.table",
        "{'a': {'b': 2}}",
    ),
    "an import that may fail": (
        "try: from package import inner\nexcept ImportError: inner = None\ninner.RATE = 2",
        "inner.RATE",
        "2",
    ),
    "a class in an annotation": (
        "import config\nclass Options:\n def apply(self): config.RATE = 2\n"
        "def main(options: Options): options.apply()\nmain(Options())",
        "config.RATE",
        "2",
    ),
    "a flag that map has set": (
        "import config\nconfig.LOG = ''\ndef load(name):\n"
        " if config.LOG != name: config.load(); config.LOG = name\nlist(map(load, 'a'))",
        "load('a') or config.table",
        "{'x': 1}",
    ),
    "a flag beside computed names": (
        "import model\nfor n in ['NEW']: setattr(model, n, 2)\nmodel.predict('a'); model.score()",
        "model.NEW, model.predict('a'), model.score()",
        "(2, 42, 42)",
    ),
    **{
        f"a flag beside update({arguments})": (
            f"import model; model.STATE.update({arguments}); model.score()",
            "model.STATE['size'], model.score()",
            "(2, 42)",
        )
        for arguments in ("size=2", "{'size': 2}")
    },
    "an update with some computed keys": (
        "import config; config.OPTIONS.update({'a': 1, **{'b': 2}}, size=3)",
        "config.OPTIONS",
        "{'size': 3, 'a': 1, 'b': 2}",
    ),
    "a computed name that has a setter": (
        "import model\nfor n in ['RATE']: setattr(model, n, 2)\nmodel.predict('a')",
        "model.RATE",
        "2",
    ),
    "the script's flag beside computed names": (
        "import config, model\ndef prepare():\n"
        " if not config.READY: model.score(); config.READY = True\n"
        "for n in ['RATE']: setattr(config, n, 2)\nprepare()",
        "config.RATE, prepare() or model.STATE['ready']",
        "(2, True)",
    ),
    "a dict that is filled anew": (
        "import config; config.OPTIONS.clear(); config.OPTIONS['new'] = 2",
        "config.OPTIONS",
        "{'new': 2}",
    ),
    "a module from import_module": (
        "import importlib; config = importlib.import_module(str('config')); config.RATE = 2",
        "config.rate()",
        "2",
    ),
    "a flag in a module from import_module": (
        "from importlib import import_module; model = import_module('model')\n"
        "for n in ['size']: setattr(model, n, 2)\nmodel.predict('a')",
        "model.size, model.predict('a')",
        "(2, 42)",
    ),
    "a module from reload": (
        "from importlib import reload; from package import inner\n"
        "inner = reload(inner); inner.RATE = 2",
        "inner.RATE",
        "2",
    ),
    "a class in an annotation of a call's helper": (
        "import config\nclass Options:\n def apply(self): config.RATE = 2\n"
        "def read(options: Options): return config.RATE\nOptions().apply()",
        "read(None)",
        "2",
    ),
    "a field and a loop's variable with a module's name": (
        "import config\nclass Options: config: str = ''\ndef set_up(): config.RATE = 2\n"
        "set_up(); rate = config.rate\nfor config in sorted('a'): pass",
        "rate()",
        "2",
    ),
    "a class": ("from config import Model; Model.scale = 2", "Model().scale", "2"),
    "a submodule": ("import package.inner; package.inner.RATE = 2", "package.inner.RATE", "2"),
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


def test_what_the_initializer_changes_is_changed_once(home):
    code = """import config, pilotjob
def set_up(): config.RATE *= 2
def main():
    set_up(); config.OPTIONS["size"] = 3
    if not config: config.RATE = 5
    with pilotjob.Executor(1, initializer=set_up) as pool:
        print(pool.submit(config.rate).result(), pool.submit(config.size).result())
[main][0]()"""
    assert output_of(home, code) == ["2 3"]


def test_a_function_is_not_taken_for_a_running_one_with_its_name(home):
    code = """import config, pilotjob
class Task:
    def run(self):
        if not config.READY: config.load(); config.READY = True
        return config.table
class Experiment:
    @staticmethod
    def run():
        Task().run(); config.RATE = 2
        with pilotjob.Executor(1) as pool:
            print(pool.submit(Task().run).result(), pool.submit(config.rate).result())
Experiment.run()"""
    assert output_of(home, code) == ["{'x': 1} 2"]


def test_importing_the_package_wakes_no_lazy_object(home):
    (home.home / "lazy.py").write_text("""class Settings:
    __class__ = part = property(print)
    def __getattr__(self, name): print(name)
settings = Settings()""")
    code = """import pilotjob, lazy
if not lazy: lazy.settings.a = lazy.settings.part.a = lazy.settings["a"] = lazy.settings = 1
print("quiet")"""
    assert output_of(home, code) == ["quiet"]


def test_a_call_leaves_the_variables_of_the_script_and_its_modules_alone(home):
    code = """import config, pilotjob, weakref
config.RATE = 2
def main():
    parameters, generator = locals(), weakref.ref(config.generator)
    with pilotjob.Executor(1) as pool: pool.submit(config.rate).result()
    del vars(__import__("config"))["generator"]
    print(parameters, generator())
main()"""
    assert output_of(home, code) == ["{} None"]


def test_no_module_is_imported_for_an_assignment(home):
    code = """import config, pilotjob, sys
config.RATE = 2
with pilotjob.Executor(1) as pool: print(pool.submit(lambda: "config" in sys.modules).result())"""
    assert output_of(home, code) == ["False"]


@pytest.mark.parametrize("order", ["config, pilotjob", "pilotjob, config"])
def test_an_assignment_that_has_not_run_sends_and_says_nothing(home, order):
    code = f"""import {order}
import os, sys
if sys.argv[1:]: config.generator = config.PID = None
config.generator.random()
def work(): return config.generator.random(), config.PID == os.getpid()
with pilotjob.Executor(1, max_tasks_per_child=1) as pool:
    numbers, are_own = zip(*(pool.submit(work).result() for _ in range(3)))
print(len(set(numbers)), all(are_own))"""
    assert output_of(home, LOG_TO_STDOUT + code) == ["3 True"]


def test_assignments_from_before_the_import_of_the_package_arrive(home):
    code = """import config, copier
config.RATE = 2; config.OPTIONS.update(size=3); config.strict.update(a=4)
if not config: config.table = {}
import pilotjob
def work(): return config.RATE, copier.OPTIONS, config.strict["a"], copier.table is config.table
with pilotjob.Executor(1) as pool: print(pool.submit(work).result())"""
    assert output_of(home, code) == ["(2, {'size': 3}, 4, True)"]


def test_the_cells_of_a_notebook_are_read(home):
    code = """_ih = []
import config, pilotjob
_ih += ["import config", "typo(", "get_ipython().run_cell_magic('time', '', 'config.RATE = 2')"]
exec("config.RATE = 2")
with pilotjob.Executor(1) as pool: print(pool.submit(config.rate).result())"""
    assert output_of(home, code) == ["2"]


def test_a_node_says_which_value_it_cannot_assign(home):
    code = """import config, pilotjob, sys
sys.stderr = sys.stdout
exec("config.LOG = config.Model()")
config.LOG.scale = config.RATE = 2
with pilotjob.Executor(1) as pool: print(pool.submit(config.rate).result())"""
    warning, result = output_of(home, code)
    assert "cannot give config.LOG.scale the script's value: AttributeError" in warning
    assert result == "2"


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("config.LOG = [config.generator]", "LOG, since an object of type Random is not plain"),
        ("config.LOG = 'x' * 2**21", "LOG, since it is larger than 1 MiB"),
        ("config.table.update({n: str(n) * 2**18 for n in range(9)})", "table, since it is larger"),
        ("config.table.update(dict.fromkeys('ab', config.store))", "table['a'], since an object"),
        ("config.table[config.store] = 1", "table[<config.Store"),
        ("config.table.clear(); config.load()", "table, since code outside the script changes"),
        (
            "import model; vars(model).update(); model.predict('a')",
            "model.NAME, since code outside",
        ),
        ("config.LOG = 1\n[set_up]", "LOG, since a function that may run on nodes"),
        ("config.LOG = lambda: 1", "LOG, since the script has defined <lambda>"),
        ("config.store['count'] = 0", "store, since an object of type Store is not plain"),
    ],
)
def test_what_is_left_out_is_named_once_unless_there_is_an_initializer(home, statement, reason):
    code = f"""import config, pilotjob
def set_up(): {statement}
set_up(); config.RATE = 2
for initializer in int, None, None:
    with pilotjob.Executor(1, initializer=initializer) as pool:
        print(pool.submit(config.rate).result())"""
    first, warning, *others = output_of(home, LOG_TO_STDOUT + code)
    assert f"will not see what the script assigns to {reason}" in warning.replace("config.", "", 1)
    assert [first, *others] == ["2"] * 3
