"""The classes of the main script, which travel by value, act in calls as they do in the script."""

import sys

import pytest

from harness import NEWEST_PYTHON, output_of

# Debian's Python has cloudpickle 2, and this one has cloudpickle 3.


# Each defines `work`, and `given` as its argument.
SCRIPTS = {
    "a registry": """
class Op:
    registry = []
    def __init_subclass__(cls): Op.registry.append(cls)
    def apply(self, x): return x
class Double(Op):
    def apply(self, x): return 2 * x
given = Double()
def work(op): return [kind().apply(21) for kind in Op.registry], len(Op.__subclasses__()), op""",
    "a metaclass's registry": """
registry = {}
class Meta(type):
    def __init__(cls, name, *rest): registry[name] = cls
class Double(metaclass=Meta):
    factor = 2
given = Double()
def work(op): return registry["Double"].factor, op""",
    "subclasses that no code names": """
class Plugin: pass
class Reader(Plugin): pass
made = [type("Writer", (Plugin,), {})]
given = Plugin
def work(base): return [kind.__name__ for kind in base.__subclasses__()], Plugin()""",
    "an enumeration with attributes": """
class Unit(enum.Enum):
    KM = (1000, "km")
    def __init__(self, metres, symbol): self.metres = metres
given = Unit.KM
def work(unit): return getattr(unit, "metres", 1), unit""",
    "an enumeration with an alias": """
class Level(enum.Enum): WARNING = 1; WARN = 1
given = Level.WARN
def work(level): return list(Level.__members__), level is Level["WARN"], level""",
    "flags with a combination": """
class Color(enum.Flag): NONE = 0; R = 1; G = 2; RG = 3
given = Color.RG
def work(color): return (Color.R | Color.G).name, Color.NONE.name, color.value, color""",
    "members whose data is not their value": """
class Weighed(int, enum.Enum):
    def __new__(cls, code, weight):
        member = int.__new__(cls, weight)
        member._value_ = code
        return member
class Level(Weighed): LOW = 1, 100; HIGH = 2, 100; TOP = 2, 100
given = Level.HIGH
def work(level): return 2 * level, level.value, list(Level), Level(1), Level.TOP""",
    "members that are tuples": """
class Step(tuple, enum.Enum):
    def __new__(cls, parts):
        code, x, y = parts
        member = tuple.__new__(cls, (x, y))
        member._value_, member._label_ = (code,), f"by {x}"
        return member
    UP = 1, 0, 5
given = Step.UP
def work(step): return list(step), step.value, step._label_, step""",
    "slots": """
@dataclasses.dataclass(slots=True)
class Point: x: int = 0
class Secret:
    __slots__ = ("__x",)
    def __init__(self): self.__x = 3
    def get(self): return self.__x
given = Point(1), Secret()
def work(both): return both[0].x, both[1].get(), hasattr(both[0], "__dict__"), Point(2)""",
    "a named tuple": """
class Pair(typing.NamedTuple):
    x: int
    y: int = 2
    def sum(self): return self.x + self.y
given = Pair(1)
def work(pair): return pair.sum(), pair._asdict(), typing.get_type_hints(Pair), Pair(5)""",
    "a cached property": """
class Model:
    @functools.cached_property
    def size(self): return 7
given = Model()
def work(model): return model.size, model""",
}


@pytest.mark.parametrize("python", [sys.executable, NEWEST_PYTHON], ids=["older", "newer"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_call_gives_what_the_script_itself_gets(pilot, script, python):
    code = f"""import dataclasses, enum, functools, typing, pilotjob
{SCRIPTS[script]}
def other(given): return work(given)
def show(result): print(*result[:-1], type(result[-1]) is globals()[type(result[-1]).__name__])
with pilotjob.Executor(1) as pool:
    for function in (work, other, work): show(pool.submit(function, given).result())
show(work(given))"""
    *of_calls, own = output_of(pilot, code, python)
    assert of_calls == [own] * 3
    assert own.endswith(" True")


@pytest.mark.parametrize(
    ("base", "expression", "statement"),
    [
        ("", "len(Plugin.__subclasses__())", "class Reader(Plugin): pass"),
        ("abc.ABC", "int(issubclass(int, Plugin))", "Plugin.register(int)"),
    ],
)
def test_a_subclass_that_is_added_later_reaches_later_calls(pilot, base, expression, statement):
    code = f"""import abc, pilotjob
class Plugin({base}): pass
def count(): return {expression}
with pilotjob.Executor(1) as pool:
    futures = [pool.submit(count) for _ in range(3)]
    {statement}
    print(pool.submit(count).result())"""
    assert output_of(pilot, code) == ["1"]


CLASS_CHANGES = {
    "an attribute": ("C.n = n", "C.n"),
    "an attribute that is deleted": ("C.n = 1\n        if not n: del C.n", "getattr(C, 'n', 0)"),
    "a global of a method": ("x = n", "C().get()"),
    "a method": ("C.get = eval(f'lambda self: {n}')", "C().get()"),
}


@pytest.mark.parametrize("change", CLASS_CHANGES)
@pytest.mark.parametrize(
    "call", ["read", "read, C()", "read, stored", "lambda C: {}, C", "lambda C, _: {}, C, stored"]
)
def test_calls_that_share_an_interpreter_each_see_their_own_class(pilot, change, call):
    statement, expression = CLASS_CHANGES[change]
    code = f"""import pilotjob
class C:
    def get(self): return x
def read(_=None): return {expression}
with pilotjob.Executor(1) as pool:
    C.n = x = 7
    stored = pool.put(C())
    for n in (0, 1, 0, 1):
        {statement}
        print(pool.submit({call.format(expression)}).result())"""
    assert output_of(pilot, code) == ["0", "1", "0", "1"]


def test_what_a_function_keeps_in_a_class_outlasts_the_calls_of_others(pilot):
    code = """import pilotjob
model = None
class C:
    count = 0
    def get(self): return model
def count(given):
    global model
    model, C.count = model or "loaded", C.count + 1
    return C.count, given.get()
def other(): return C.count, C().get()
with pilotjob.Executor(1) as pool:
    for _ in range(3): print(*pool.submit(count, C()).result(), *pool.submit(other).result())"""
    assert output_of(pilot, code) == [f"{n} loaded 0 None" for n in (1, 2, 3)]


def test_the_methods_of_different_objects_share_what_their_class_has_loaded(pilot):
    code = """import pilotjob
class Job:
    loads = 0
    def __init__(self, number): self.number = number
    def run(self):
        Job.loads += 1
        return self.number, Job.loads
with pilotjob.Executor(1) as pool:
    for number in range(1, 101): print(*pool.submit(Job(number).run).result())"""
    assert output_of(pilot, code) == [f"{n} {n}" for n in range(1, 101)]
