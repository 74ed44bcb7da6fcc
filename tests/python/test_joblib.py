"""The backend for joblib, with the real joblib and scikit-learn."""

from harness import NEWEST_PYTHON, ROOT, needs_newest, until

WITH_PACKAGE = {"PYTHONPATH": ROOT / "python"}
PREAMBLE = """import glob, os, time, joblib, pilotjob, pilotjob.joblib
from joblib import Parallel, delayed, parallel_config
"""

pytestmark = needs_newest


def run(pilot, code):
    return pilot.execute(NEWEST_PYTHON, "-c", PREAMBLE + code, env=WITH_PACKAGE).stdout


def test_a_grid_search_runs_on_a_private_pilot_and_leaves_nothing(pilot):
    result = pilot.execute(NEWEST_PYTHON, ROOT / "examples/grid_search.py", env=WITH_PACKAGE)
    assert result.stdout == "{'C': 10, 'gamma': 0.001} 0.976\n"
    assert not list(pilot.dir.parent.iterdir())


def test_n_jobs_spans_the_pilot_or_limits_the_calls(pilot):
    pilot("start", "--per-node", 4, "--wait")
    code = """def meet(number):
    open(f'arrived-{number}', 'w').close()
    while len(glob.glob('arrived-*')) < 4: time.sleep(0.02)
    return os.environ['PILOT_JOB'], os.environ['PILOT_TASK']
def count_company(number):
    os.mkdir(f'running-{number}'); time.sleep(0.01)
    count = len(glob.glob('running-*')); os.rmdir(f'running-{number}')
    return count
with parallel_config(backend='pilot'):
    print(joblib.effective_n_jobs(-1), len(set(Parallel(-1)(map(delayed(meet), range(4))))))
    print(max(Parallel(2, batch_size=1)(map(delayed(count_company), range(30)))) <= 2)"""
    assert run(pilot, code) == "4 4\nTrue\n"


def test_an_exception_ends_the_other_batches_and_the_next_loop_runs(started):
    code = """with pilotjob.Executor(env={'A': 'set'}) as pool:
    with parallel_config(backend='pilot', executor=pool):
        try: Parallel(2)(map(delayed(time.sleep), [600, 'x', 600, 600, 600]))
        except TypeError: print(*Parallel(2)(map(delayed(os.getenv), 'AA')))"""
    assert run(started, code) == "set set\n"
    until(lambda: not started.rows("ps"))


def test_a_loop_inside_a_task_borrows_its_cores(pilot):
    pilot("start", "--per-node", 1, "--wait")
    code = PREAMBLE + "print(Parallel(-1, backend='pilot')(map(delayed(abs), [-1, -2])))"
    assert pilot("run", "--", NEWEST_PYTHON, "-c", code, env=WITH_PACKAGE).stdout == "[1, 2]\n"


def test_batches_get_the_programs_arguments_but_no_settings_of_the_first_loop(pilot):
    code = """import sys, numpy
sys.argv.append("x")
def look(): return sys.argv[-1], numpy.geterr()["divide"]
with parallel_config(backend="pilot"):
    with numpy.errstate(all="raise"): Parallel(2)([delayed(look)()])
    print(*Parallel(2)([delayed(look)()])[0])"""
    assert run(pilot, code) == "x warn\n"


def test_each_loop_has_the_precision_that_mpmath_has_then(pilot):
    code = """from mpmath import mp
with parallel_config(backend="pilot"):
    for mp.dps in (3, 20): print(*Parallel(2)([delayed(lambda: str(mp.sqrt(2)))()]))"""
    assert run(pilot, code) == "1.41\n1.4142135623730950488\n"


def test_a_loop_keeps_its_precision_while_the_program_changes_that(pilot):
    code = """from mpmath import mp
with parallel_config(backend="pilot"):
    loop = Parallel(2, batch_size=1, return_as="generator")
    seen = set()
    for digits in loop(delayed(lambda: mp.dps)() for _ in range(200)):
        seen.add(digits); mp.dps = 30
print(seen)"""
    assert run(pilot, code) == "{15}\n"
