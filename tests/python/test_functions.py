"""What a warm interpreter keeps of a function, and what each call gets afresh."""

import functools
import os
import pickle
import sys

import cloudpickle
import pytest

from harness import NEWEST_PYTHON, PATIENCE, output_of
from pilotjob import Executor

cloudpickle.register_pickle_by_value(sys.modules[__name__])


@pytest.fixture
def pool(here):
    here("start", "--per-node", 1, "--wait")
    with Executor() as executor:
        yield executor


class Array:
    """Like numpy's, it is pickled as a buffer, and is rebuilt around the one that it is given."""

    def __init__(self, data):
        self.data = memoryview(data)

    def __reduce_ex__(self, protocol):
        return Array, (pickle.PickleBuffer(self.data),)

    def __getitem__(self, index):
        return self.data[index]

    def __setitem__(self, index, value):
        self.data[index] = value


def increase(counts, _=None):
    counts[0] += 1
    return counts[0]


class Counter:
    def __init__(self, counts):
        self.counts = counts

    def __call__(self, _):
        return increase(self.counts)


def ways_to_bind(counts):
    def in_attribute(_):
        return increase(in_attribute.counts)

    class Local:
        def count(self, _):
            return increase(counts)

    in_attribute.counts = counts
    return {
        "partial": functools.partial(increase, counts),
        "keyword": functools.partial(lambda _, given: increase(given), given=counts),
        "cell": lambda _: increase(counts),
        "default": lambda _, given=counts: increase(given),
        "keyword default": lambda _, *, given=counts: increase(given),
        "attribute": in_attribute,
        "object": Counter(counts),
        "method": Counter(counts).__call__,
        "local class": Local().count,
        "nested": functools.partial(lambda inner, _: inner(), lambda: increase(counts)),
    }


@pytest.mark.parametrize(
    "counts", [[0], [0] * 200_000, Array(bytearray(300_000))], ids=["list", "long list", "array"]
)
def test_each_call_has_its_own_copy_of_what_is_bound_to_the_function(pool, counts):
    ways = ways_to_bind(counts)
    seen = {way: list(pool.map(ways[way], range(3), timeout=PATIENCE)) for way in ways}
    assert seen == {way: [1, 1, 1] for way in ways}


def test_a_local_function_arrives_whole(pool):
    import xml.dom.minidom

    total = 0

    def add(number: int):
        """Adds up to the number."""
        nonlocal total
        total += number
        return add(number - 1) if number else (total, add.__qualname__, add.__doc__)

    def typed(number: int):
        return typed.__annotations__

    def use_unassigned():
        return unassigned

    assert set(pool.map(add, [3, 3])) == {(6, add.__qualname__, add.__doc__)}
    assert pool.submit(typed, 0).result() == {"number": int}
    assert (
        pool.submit(lambda: xml.dom.minidom.parseString("<a/>").firstChild.tagName).result() == "a"
    )
    assert isinstance(pool.submit(use_unassigned).exception(PATIENCE), NameError)
    unassigned = None


def test_the_globals_and_classes_of_the_main_script_last_from_call_to_call(pilot):
    code = """import functools, pilotjob
calls, MISSING = 0, object()
def count(bound, _):
    global calls
    calls += 1; bound.append(0)
    return calls, len(bound)
class Counted:
    calls = 0
    def __init__(self): self.bound = []
    def __call__(self, _):
        Counted.calls += 1; self.bound.append(0)
        return Counted.calls, len(self.bound)
def closure(bound): return lambda _, flag=MISSING: flag is MISSING and count(bound, _)
with pilotjob.Executor(1) as pool:
    for function in functools.partial(count, []), Counted(), closure([]):
        print(*pool.map(function, range(3), buffersize=1))"""
    assert output_of(pilot, code) == ["(1, 1) (2, 1) (3, 1)"] * 3


@pytest.mark.parametrize(
    ("python", "imports"),
    [
        (sys.executable, "from random import random as draw"),
        (NEWEST_PYTHON, "from numpy.random import normal as draw"),
        (NEWEST_PYTHON, "from scipy.stats import norm; draw = norm.rvs"),
    ],
    ids=["random", "numpy", "scipy"],
)
def test_calls_draw_from_the_global_generator_of_their_interpreter(pilot, python, imports):
    if not os.path.exists(python):
        pytest.skip("scripts/test installs scikit-learn")
    code = f"""import pilotjob; {imports}
def sample(): return draw()
with pilotjob.Executor(1) as pool:
    for function in sample, lambda: draw(), draw, draw:
        print(pool.submit(function).result())
print(draw())"""
    assert len(set(output_of(pilot, code, python))) == 5


def test_an_imported_environ_is_that_of_the_call(pilot):
    code = """import pilotjob; from os import environ
with pilotjob.Executor(1, env={"COLOUR": "red"}) as pool:
    print(pool.submit(lambda: environ.get("COLOUR")).result())"""
    assert output_of(pilot, code) == ["red"]


def test_a_result_leaves_the_classes_of_the_main_script_as_they_are(pilot):
    code = """import pilotjob
class Scaled(Exception):
    def get(self): return scale
def fail(): raise Scaled()
with pilotjob.Executor(1) as pool:
    scale = 1
    results = [pool.submit(Scaled, bytes(size)).result() for size in (0, 2**20)]
    results.append(pool.submit(fail).exception())
scale = 2
print(*[each.get() for each in (*results, Scaled())])"""
    assert output_of(pilot, code) == ["2 2 2 2"]


def test_the_main_script_may_cache_its_functions(pilot):
    code = """import functools, pilotjob
@functools.cache
def fibonacci(n): return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
class Term:
    def __init__(self, n): self.value = fibonacci(n)
with pilotjob.Executor(1) as pool:
    print(*pool.map(fibonacci, [10, 50]), pool.submit(Term, 10).result().value)"""
    assert output_of(pilot, code) == ["55 12586269025 55"]


def test_a_cached_function_keeps_its_attributes_and_may_wrap_an_imported_one(pilot):
    code = """import functools, math, pilotjob
factorial = functools.cache(math.factorial)
@functools.cache
def scaled(n): return factorial(n) * scaled.scale
scaled.scale = 2
with pilotjob.Executor(1) as pool:
    print(pool.submit(scaled, 4).result())"""
    assert output_of(pilot, code) == ["48"]


def test_a_dataclass_of_the_main_script_keeps_its_fields(pilot):
    code = """import dataclasses, pilotjob
@dataclasses.dataclass
class Point: x: int
with pilotjob.Executor(1) as pool:
    print(pool.submit(dataclasses.asdict, Point(1)).result())"""
    assert output_of(pilot, code) == ["{'x': 1}"]


def test_a_result_brings_no_copy_of_the_global_generator(pilot):
    code = """import random, pilotjob
with pilotjob.Executor(1) as pool:
    print(pool.submit(lambda: random.random).result() == random.random)"""
    assert output_of(pilot, code) == ["True"]


def test_a_field_without_a_default_has_none_in_a_call(pilot):
    code = """import dataclasses, pilotjob
@dataclasses.dataclass
class Point: x: int
def has_default(): return dataclasses.fields(Point)[0].default is not dataclasses.MISSING
with pilotjob.Executor(1) as pool:
    print(pool.submit(has_default).result())"""
    assert output_of(pilot, code) == ["False"]


def test_a_call_returns_the_environment_of_its_interpreter(pilot):
    code = """import os, pilotjob
with pilotjob.Executor(1) as pool:
    found = pool.submit(lambda: os.environ).result()
print(type(found).__name__, "PILOT_TASK" in found, "PILOT_TASK" in os.environ)"""
    assert output_of(pilot, code) == ["dict True False"]


def test_a_cached_class_may_be_abstract_and_name_itself(pilot):
    code = """import abc, functools, pilotjob
@functools.cache
class Model(abc.ABC):
    size = 3
    def get(self): return Model.size
with pilotjob.Executor(1) as pool:
    print(pool.submit(lambda: Model().get()).result())"""
    assert output_of(pilot, code) == ["3"]


CHANGES = {
    "a global": ("", "x", "x = n"),
    "a global of a helper": ("def helper(): return x", "helper()", "x = n"),
    "a global of a cached helper": (
        "@functools.cache\ndef helper(): return x",
        "helper.__wrapped__()",
        "x = n",
    ),
    "a global of a method": ("class C:\n @property\n def x(self): return x", "C().x", "x = n"),
    "a nested dict": ("x = {'a': [0]}", "x['a'][0]", "x['a'][0] = n"),
    "a list that grows": ("x = []", "len(x) - 1", "x.append(0)"),
    "parsed options": ("x = argparse.Namespace()", "x.n", "x.n = n"),
    "an own object": ("class C: pass\nx = C()", "x.n", "x.n = n"),
    "an own class": ("class C: pass", "C.n", "C.n = n"),
    "a small array": ("x = array.array('i', [0])", "x[0]", "x[0] = n"),
    "a key": ("x = {}", "int(*x)", "x.clear(); x[str(n)] = True"),
    "a move between lists": ("x = [[0] * 20, []]", "len(x[1]) - 1", "x[1].append(x[0].pop())"),
    "a value that changes back": ("", "x + y", "x = -1; pool.submit(read); x, y = n, 0"),
    "an attribute of a cached helper": ("x = functools.cache(lambda: 0)", "x.n", "x.n = n"),
    "a large array": ("x = bytearray(2**20)", "x[-1]", "x[-1] = n"),
    "a library's object": ("x = collections.UserDict()", "x[0]", "x[0] = n"),
    "a long list": ("x = [0] * 1000", "x[-1]", "x[-1] = n"),
    "a view of a dict": ("d = {}; x = types.MappingProxyType(d)", "x[0]", "d[0] = n"),
    "a module that has no file": ("x = types.ModuleType('settings')", "x.n", "x.n = n"),
    "a class from exec": ("exec('class C: pass', g := {}); x = g['C']()", "x.n", "x.n = n"),
    "an iterator": ("x = iter(range(20))", "19 - x.__length_hint__()", "next(x)"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("size", [1, 2**22])
def test_a_call_sees_its_variables_as_they_were_when_it_was_submitted(running, change, size):
    set_up, expression, statement = CHANGES[change]
    code = f"""import argparse, array, collections, functools, types, pilotjob
{set_up}
ballast = bytes({size})
def read(): return ballast[0] + {expression}
with pilotjob.Executor() as pool:
    futures = []
    for n in range(20):
        {statement}
        futures += [pool.submit(read), pool.submit(read), pool.submit(read)]
    print(*(future.result() for future in futures), sep="\\n")"""
    assert output_of(running, code) == [str(n) for n in range(20) for _ in range(3)]


# The function, and a change after which it gives 2 for an Item, and no longer 1.
HIDDEN_CHANGES = {
    "an annotation": ("def read(item: Item): return item.x", "Item.x = 2"),
    "a generic alias": ("def read(item: list[Item]): return item.x", "Item.x = 2"),
    "a union": ("def read(item: Item | None): return item.x", "Item.x = 2"),
    "an alias of typing": ("def read(item: typing.Optional[Item]): return item.x", "Item.x = 2"),
    "a type variable": (
        "T = typing.TypeVar('T', bound=Item)\ndef read(item: T): return item.x",
        "Item.x = 2",
    ),
    "a field's metadata": (
        "@dataclasses.dataclass\nclass Row: n: int = dataclasses.field(metadata={'kind': Item})\n"
        "def read(item): return dataclasses.fields(Row)[0].metadata['kind'].x",
        "Item.x = 2",
    ),
    "a new global that is None": ("def read(item): return 1 + (filter is None)", "filter = None"),
    "a module that is sent whole": (
        "def read(item): return tools.helper()",
        "tools.x = 2; cloudpickle.register_pickle_by_value(tools)",
    ),
    "a helper that loses its name": (
        "from tools import helper\ndef read(item): return helper()",
        "tools.x = 2; del tools.helper",
    ),
    "a submodule": (
        "def read(item): return tools.more.x if hasattr(tools, 'more') else 1",
        "import tools.more",
    ),
}


@pytest.mark.parametrize("change", HIDDEN_CHANGES)
def test_a_pickle_is_not_used_again_after_a_change_that_no_variable_shows(running, change):
    definition, statement = HIDDEN_CHANGES[change]
    (running.home / "tools").mkdir()
    (running.home / "tools/__init__.py").write_text("x = 1\ndef helper(): return x")
    (running.home / "tools/more.py").write_text("x = 2")
    # The first call keeps the others waiting, since a call's end has the function pickled anew.
    code = f"""import dataclasses, os, time, typing, cloudpickle, pilotjob, tools
class Item: x = 1
{definition}
def wait():
    while not os.path.exists("go"): time.sleep(0.01)
with pilotjob.Executor(1) as pool:
    pool.submit(wait)
    futures = [pool.submit(read, Item()) for _ in range(4)]
    {statement}
    futures.append(pool.submit(read, Item()))
    open("go", "w").close()
    print(*(future.result() for future in futures))"""
    assert output_of(running, code) == ["1 1 1 1 2"]


def test_calls_share_a_default_only_while_their_function_has_its_name(running):
    code = """import os, time, pilotjob
def count(seen=[]): seen.append(1); return len(seen)
def wait():
    while not os.path.exists("go"): time.sleep(0.01)
with pilotjob.Executor(1) as pool:
    pool.submit(wait)
    function = count
    futures = [pool.submit(function) for _ in range(4)]
    del count
    futures.append(pool.submit(function))
    open("go", "w").close()
    print(*(future.result() for future in futures))"""
    assert output_of(running, code) == ["1 2 3 4 1"]


def test_a_call_sees_its_closure_as_it_was_when_it_was_submitted(pool):
    def read():
        return rate

    futures = []
    for rate in range(20):  # noqa: B007
        futures += [pool.submit(read), pool.submit(read)]
    assert [future.result() for future in futures] == sorted([*range(20)] * 2)


def test_a_change_inside_a_large_array_reaches_later_calls_beside_an_unfinished_one(running):
    code = """import os, time, pilotjob
big = bytearray(2**20)
def read(waits):
    while waits and not os.path.exists("go"): time.sleep(0.01)
    return big[-1]
with pilotjob.Executor() as pool:
    first = pool.submit(read, True)
    for big[-1] in range(1, 4): print(pool.submit(read, False).result())
    open("go", "w").close()
    print(first.result())"""
    assert output_of(running, code) == ["1", "2", "3", "0"]


def test_map_pickles_its_function_once(running):
    code = """import pilotjob
class Counted:
    times = [0] * 1000
    def __reduce__(self):
        Counted.times[0] += 1
        return int, ()
counted, ballast = Counted(), list(range(10**6))
def read(_): return counted + ballast[0]
with pilotjob.Executor() as pool:
    print(sum(pool.map(read, range(100))), Counted.times[0])"""
    assert output_of(running, code) == ["0 1"]


def test_a_loop_that_pickles_the_same_data_for_long_is_told_what_is_quicker(running):
    code = """import logging, sys, time, pilotjob
logging.basicConfig(stream=sys.stdout, format="%(message)s")
spent = [0.0]
time.thread_time = lambda: spent[0]
class Slow:
    def __reduce__(self):
        spent[0] += 0.5
        return int, ()
slow = Slow()
def read(): return slow
with pilotjob.Executor() as pool:
    for count in (3, 20): print(len([pool.submit(read) for _ in range(count)]))"""
    few, advice, many = output_of(running, code)
    assert (few, many) == ("3", "20")
    assert advice.startswith("each submit() of read takes 500 ms")


def test_many_different_functions_stay_within_what_may_wait_for_the_disk(running):
    code = """import functools, operator, pilotjob
table = bytes(200_000)
def look_up(index): return table[index] + index
with pilotjob.Executor() as pool:
    futures = [pool.submit(functools.partial(look_up, index)) for index in range(2000)]
    print(sum(future.result() for future in futures))"""
    assert output_of(running, code) == [str(sum(range(2000)))]


def test_options_keep_the_executors_directory(pool, here):
    (here.home / "other").mkdir()
    os.chdir("other")
    assert pool.options(time=60).submit(os.getcwd).result(PATIENCE) == str(here.home)
    assert pool.options(cwd=".").submit(os.getcwd).result(PATIENCE) == str(here.home / "other")
