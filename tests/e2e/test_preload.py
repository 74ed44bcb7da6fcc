"""--preload. A task does what it does without the option, or is refused with the cause."""

import json
import os
import signal
import sys
import textwrap
import zipfile
from pathlib import Path

import pytest

from harness import NEWEST_PYTHON, is_alive, needs_newest, parent_of, script, until

PYTHON = os.environ.get("PILOT_TEST_PYTHON", sys.executable)
CANNOT_RUN = 126
ALONE = "pilot: --preload saves no time, since "
MODULES = ("json", "logging", "random", "decimal", "multiprocessing", "tempfile", "threading")

# Each is a script, which must give the same output, status and file `result` either way.
SCRIPTS = {
    "identity": """
        import os, sys
        print(sys.argv, getattr(sys, "orig_argv", 0), sys.path, sys.executable, sys.flags)
        print(__name__, __file__, __spec__, __package__, type(__loader__), sorted(globals()))
        print(type(sys.argv), type(os.environ), len(sys.meta_path), sys.exc_info())
        print(open("/proc/self/cmdline").read(), open("/proc/self/comm").read())
    """,
    "process": """
        import os, resource, signal, subprocess
        print(os.getcwd(), os.umask(0), os.sched_getaffinity(0), os.listdir("/proc/self/fd"))
        print(resource.getrlimit(resource.RLIMIT_NOFILE), os.getpgrp() == os.getpid())
        print(signal.pthread_sigmask(signal.SIG_BLOCK, []), signal.getsignal(signal.SIGINT))
        print(open(f"/proc/{os.getppid()}/comm").read(), open("/proc/self/oom_score_adj").read())
        print(sorted(item for item in os.environ.items() if item[0] != "PILOT_JOB"), flush=True)
        subprocess.run("echo $PILOT_TASK", shell=True)
        os.wait()
    """,
    "frames": """
        import faulthandler, inspect, sys, traceback, warnings
        print(sys._getframe().f_back, len(inspect.stack()))
        warnings.warn("from above", stacklevel=2)
        traceback.print_stack()
    """,
    "streams": """
        import sys
        for stream in (sys.stdin, sys.stdout, sys.stderr):
            print(stream, stream.seekable(), stream.line_buffering, stream.write_through)
        print(sys.stdin.read())
    """,
    "exception": """
        def fit():
            raise ValueError("no fit")
        print("before")
        fit()
    """,
    "stop_iteration": "next(iter([]))",
    "syntax_error": "def f(:",
    "exit_status": "import sys; print('x'); sys.exit(7)",
    "exit_message": "raise SystemExit('bad input')",
    "hard_exit": "import os; print('lost'); os._exit(3)",
    "interrupt": "import os, time; print('kept'); os.kill(os.getpid(), 2); time.sleep(60)",
    "crash": "import os; os.kill(os.getpid(), 6)",
    "excepthook": "import sys; sys.excepthook = lambda *a: print('hook', a[0]); 1 / 0",
    "threads": """
        import atexit, threading
        def late():
            threading.main_thread().join()
            print("thread")
        atexit.register(print, "second")
        atexit.register(print, "first")
        threading.Thread(target=late).start()
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    """,
    "unflushed": "file = open('result', 'w'); file.write('kept')",
    "unflushed_at_exit": "file = open('result', 'w'); file.write('kept'); raise SystemExit",
    "unflushed_in_cycle": "def f(): pass\nfile = open('result', 'w'); file.write('kept')",
    "unflushed_elsewhere": "import json; json.file = open('result', 'w'); json.file.write('kept')",
    "redirected": "import sys; sys.stdout = open('result', 'w'); print('kept')",
    "destructors": """
        import signal, sys
        class Noisy:
            def __init__(self, name): self.name = name
            def __del__(self): print("end of", self.name)
        first, second = Noisy("first"), Noisy("second")
        if sys.argv[1] == "2":
            signal.signal(signal.SIGUSR1, lambda *_: None)
    """,
    "c_stdio": "import ctypes; ctypes.CDLL(None).printf(b'from C')",
    "full_stdout": "import os; os.dup2(os.open('/dev/full', os.O_WRONLY), 1); print('x')",
    "logging": """
        import logging, logging.handlers
        target = logging.FileHandler("result")
        logging.getLogger().addHandler(logging.handlers.MemoryHandler(9, target=target))
        logging.warning("held back")
    """,
    "temporary": """
        import os, tempfile
        print(os.listdir("."))
        folder, file = tempfile.TemporaryDirectory(dir="."), tempfile.NamedTemporaryFile(dir=".")
    """,
    "pools": """
        import multiprocessing
        def square(number):
            return number * number
        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.map(square, range(4)))
    """,
    "fork": """
        import os
        if os.fork():
            print(os.wait()[1])
    """,
    "early_handlers": "import atexit, sys; atexit._run_exitfuncs(); print(sys.modules['os'])",
    "seeded": "import random; random.seed(1); print(random.random())",
    "state": """
        import decimal, json
        print(decimal.getcontext().prec, hasattr(json, "mark"))
        decimal.getcontext().prec = json.mark = 5
    """,
}

SHOW = "import sys; print(sys.argv, sys.path[:2], sys.flags, sys.warnoptions, __debug__); 1 / 0"
# Each is what follows the interpreter.
COMMANDS = [
    ["-c", SHOW, "{}", "", "\udcff é"],
    ["-uOc", SHOW],
    ["-I", "-W", "error", "-Xutf8", "show.py", "-c"],
    ["-ESB", "--", "link.py"],
    ["-m", "tool.show", "{}"],
    ["-mabsent"],
    ["-m", "json.tool"],
    ["absent.py"],
    ["tool"],
    ["tool.zip"],
]


def write(path, text):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text(textwrap.dedent(text))
    # A script that has just been written would run from a copy with a name of its own.
    os.utime(path, (0, 0))


def preload(*modules):
    return [f"--preload={module}" for module in modules]


def install(pilot, **modules):
    """Returns the options that let a task find these modules among installed packages."""
    for name, text in modules.items():
        write(pilot.home / f"site-packages/{name}.py", text)
    return [f"--env=PYTHONPATH={pilot.home}/site-packages"]


@pytest.fixture
def single(pilot):
    """With one worker, the first task imports and the others are forked."""
    pilot("start", "--per-node", 1, "--wait")
    return pilot


def servers(pilot):
    def is_server(pid):
        try:
            return Path(f"/proc/{pid}/comm").read_text() == "pilot-preload\n"
        except OSError:
            return False

    return [pid for pid in pilot.processes() if is_server(pid)]


def the_server(pilot):
    """It takes its name only after the first task has gone on."""
    [server] = until(lambda: servers(pilot))
    return server


def results(pilot, *arguments, tasks=2, **options):
    """All that a user sees of a job."""
    (result := pilot.home / "result").unlink(missing_ok=True)
    job = pilot.submit("--array", f"1-{tasks}", *arguments, **options)
    pilot("wait", job, status=None)
    out, err = (pilot("output", job, *flag, errors="replace").stdout for flag in ([], ["--stderr"]))
    ends = [(row["exit_code"], row["signal"], row["leftovers"]) for row in pilot.rows("tasks", job)]
    return out, err, ends, result.exists() and result.read_text()


def assert_same(pilot, modules, *arguments, **options):
    expected = results(pilot, *arguments, **options)
    assert results(pilot, *preload(*modules), *arguments, **options) == expected, arguments
    return expected


def refusal(pilot, module, *command):
    return pilot("run", *preload(module), "--", PYTHON, *command, status=CANNOT_RUN).stderr


@pytest.mark.parametrize("half", [0, 1])
def test_a_script_does_what_it_does_without_the_option(single, half):
    for name, text in list(SCRIPTS.items())[half::2]:
        write(single.home / f"scripts/case_{name}.py", text)
    kept = set()
    for name in list(SCRIPTS)[half::2]:
        command = ["--stdin", "--", PYTHON, f"scripts/case_{name}.py", "{}"]
        assert_same(single, MODULES, *command, input=name)
        kept.add(the_server(single))
    assert len(kept) == 1


def test_python_takes_its_command_line_as_without_the_option(single):
    for name in ("show.py", "tool/show.py", "tool/__main__.py"):
        write(single.home / name, SHOW)
    (single.home / "link.py").symlink_to("tool/show.py")
    with zipfile.ZipFile(single.home / "tool.zip", "w") as archive:
        archive.writestr("__main__.py", SHOW)
    for command in COMMANDS:
        assert_same(single, ["json"], "--", PYTHON, *command)


def test_a_script_may_name_its_python(single):
    single.execute(PYTHON, "-m", "venv", "--without-pip", "venv")
    (single.home / "bin").mkdir()
    script(single.home / "bin/python9", f'SHIM=1 exec {PYTHON} "$@"')
    lines = ["#!/usr/bin/env python9", "#!/usr/bin/env -S python9 -O", "#!venv/bin/python -u"]
    for line in lines:
        write(single.home / "bin/tool", f"{line}\nimport os; print(os.getenv('SHIM'))\n{SHOW}")
        (single.home / "bin/tool").chmod(0o755)
        for command in ("tool", "bin/tool"):
            assert "ZeroDivisionError" in assert_same(single, ["json"], command, "{}")[1]


def test_a_script_may_ask_for_it(single):
    write(single.home / "fit.py", f"#!{PYTHON}\n#PILOT --preload csv\n{SHOW}".replace("1 / 0", ""))
    single("run", "fit.py")
    assert is_alive(the_server(single))
    assert "--preload csv" in single("show", 1).stdout


def test_what_an_import_does_is_part_of_each_task(single):
    write(single.home / "table", "abcdef")
    module = """
        import atexit, logging, os, random, sys
        print("buffered")
        os.write(1, b"direct\\n")
        logging.warning("imported")
        atexit.register(print, "goodbye")
        os.environ["SET_BY_IMPORT"] = "yes"
        own = random.Random(6)
        table = open("table", "rb", buffering=0)
        table.read(2)
    """
    write(single.home / "library.py", module)
    code = """import library, logging, os
logging.warning("task")
print(os.environ["SET_BY_IMPORT"], library.own.random(), library.table.read(2))"""
    assert_same(single, ["library"], "--", PYTHON, "-c", code, tasks=3)
    assert is_alive(the_server(single))

    logs = []
    for options in ([], preload("library")):
        files = ["--stdout", "log-{}", "--stderr", "log-{}"]
        single("run", "--array", "1-2", *files, *options, "--", PYTHON, "-c", code)
        logs.append((single.home / "log-2").read_text())
    assert logs[0] == logs[1]


def test_each_task_imports_what_it_would_find(single):
    for folder in "abc":
        write(single.home / folder / "main.py", "import csv, os; print(csv.__file__, os.getcwd())")
    write(single.home / "b/csv.py", "")
    # The server itself uses a module of this name.
    write(single.home / "c/select.py", "print('my own')")
    write(single.home / "c/main.py", "import select")
    for command in (["--cwd", "{d}", PYTHON, "main.py"], [PYTHON, "{d}/main.py"]):
        sweep = ["--param", "d=a,b,c,a", *command]
        forked, plain = (single("run", *option, *sweep).stdout for option in (preload("csv"), []))
        assert sorted(forked.splitlines()) == sorted(plain.splitlines())


def test_a_module_sees_the_settings_of_each_task_and_its_latest_text(single):
    write(single.home / "library.py", "import os; SIZE = os.environ['SIZE']")
    command = ["--env", "SIZE={}", "--", PYTHON, "-Bc", "import library; print(library.SIZE)"]
    assert assert_same(single, ["library"], *command)[0] == "1\n2\n"

    for folder in (".", "lib/site-packages"):
        for text in ("old", "newer"):
            write(single.home / folder / "library.py", f"SIZE = '{text}'")
            path = ["--env", f"PYTHONPATH={single.home / folder}"]
            assert single("run", "--preload=library", *path, *command[2:]).stdout == f"{text}\n"
        (single.home / folder / "library.py").unlink()


def test_tasks_share_no_random_numbers(single):
    write(single.home / "library.py", "import random; own = random.Random()")
    code = "import library, random; print(random.random(), library.own.random())"
    numbers = results(single, "--preload=library", "--", PYTHON, "-c", code, tasks=4)[0].split()
    assert len(set(numbers)) == 8
    assert is_alive(the_server(single))


@needs_newest
def test_numpy_and_scikit_learn_work(single):
    write(single.home / "library.py", "import numpy as np; fixed = np.random.default_rng(1)")
    code = "from library import *; print(np.random.rand(), fixed.random())"
    output = results(single, "--preload=library", "--", NEWEST_PYTHON, "-c", code, tasks=3)[0]
    assert len(set(output.split())) == 3 + 1
    assert is_alive(the_server(single))

    fit = """
        import sys
        import numpy as np
        from sklearn.linear_model import Ridge
        x = np.random.default_rng(int(sys.argv[1])).random((400, 300))
        print(Ridge().fit(x, x @ x[0]).coef_[:3].round(6))
    """
    write(single.home / "fit.py", fit)
    command = ["--env", "OPENBLAS_NUM_THREADS=2", "--", NEWEST_PYTHON, "fit.py", "{}"]
    assert assert_same(single, ["sklearn.linear_model"], *command)[2] == [(0, None, 0)] * 2

    late = "import os; os.environ['OMP_NUM_THREADS'] = '77'; import numpy"
    run = ["run", *preload("numpy", "json", "joblib"), NEWEST_PYTHON, "-c"]
    result = single(*run, f"import json; {late}", status=CANNOT_RUN)
    assert "sets OMP_NUM_THREADS and then imports numpy" in result.stderr
    single(*run, f"import numpy; {late}; numpy.random.rand()")
    single("run", "--preload=numpy", NEWEST_PYTHON, "-c", "import sklearn")


@needs_newest
def test_a_task_that_leaves_nothing_does_not_take_the_preloaded_modules_apart(single):
    # The profiler has globals of its own, so that it keeps nothing of the script alive.
    script = """
        import os, sys, sklearn.linear_model
        note = "lambda frame, event, _: event == 'call' and write(1, frame.f_code.co_name.encode())"
        sys.setprofile(eval(note, {"write": os.write}))
    """
    write(single.home / "watch.py", script)
    calls = results(single, "--preload=sklearn.linear_model", NEWEST_PYTHON, "watch.py")[0]
    assert "_release" in calls
    assert "_leave_all_to_python" not in calls


@needs_newest
def test_a_seed_that_an_import_takes_from_numpy_is_not_shared(single):
    for text in [
        "value = np.random.SeedSequence().entropy",
        "value = copy.deepcopy(np.random.default_rng()).random()",
        "value = np.random.RandomState().rand()",
        "value = np.random.rand()",
        "value = np.random.get_state()[1][9]",
        "value = np.random.default_rng(time.time_ns()).random()",
    ]:
        options = install(single, library=f"import copy, time, numpy as np; {text}")
        out, err, *_ = results(single, *options, "--preload=library", NEWEST_PYTHON, "-Bc", VALUE)
        assert len(set(out.split())) == 2, text
        assert err.count(ALONE) == 2, text


VALUE = "import library; print(library.value)"
# Each cause has modules whose `value` is different in every task.
VALUES_OF_ONE_TASK = {
    "uses the global generator of random": [
        "import random; value = random.Random(random.getrandbits(64)).random()",
        "import random; value = random.getstate()[1][9]",
    ],
    "draws a random number": [
        "import random; value = random.Random().random()",
        "import random; own = random.Random(); value = own.random(); own.seed(1)",
        "import uuid; value = uuid.uuid4()",
    ],
    "copies a random generator": ["import random; value = random.Random().getstate()[1][9]"],
    "reads its process id": ["import os, random; value = random.Random(os.getpid()).random()"],
    "reads PILOT_TASK": ["import os; value = os.environ['PILOT_TASK']"],
    "copies the environment": [
        "import os; copy = os.environ.copy(); value = copy['PILOT_TASK']",
        "import os; value = [int(v) for k, v in os.environ.items() if k == 'PILOT_TASK']",
        "import os; copy = dict(os.environb); value = copy[b'PILOT_TASK']",
    ],
    "reads sys.argv": ["import sys; value = sys.argv[1]", "import sys; value = '1' in sys.argv"],
    "makes the directory": ["import tempfile; value = tempfile.mkdtemp(dir='.')"],
    "runs a program": ["import subprocess; value = subprocess.getoutput('echo $$')"],
}


@pytest.mark.parametrize("cause", VALUES_OF_ONE_TASK)
def test_each_task_imports_a_module_that_takes_a_value_for_one_task(single, cause):
    for text in VALUES_OF_ONE_TASK[cause]:
        options = [*install(single, library=text), "--preload=library"]
        out, err, ends, _ = results(single, *options, PYTHON, "-Bc", VALUE, "{}")
        assert len(set(out.splitlines())) == 2, text
        assert err.count(f"{ALONE}library {cause}") == 2, text
        assert ends == [(0, None, 0)] * 2
    assert servers(single) == []


# Each is a module and a script, which give the same output and file `result` either way.
IMPORTS_OF_ONE_TASK = [
    ("import os; copy = {**os.environ}", "print(library.copy['PILOT_TASK'])"),
    ("import random; random.seed(5)", "import random; print(random.random())"),
    ("log = open('result', 'a'); log.write('head ')", "library.log.write('line ')"),
    ("with open('result', 'a') as log: log.write('head ')", "pass"),
    (
        "import ctypes; c = ctypes.CDLL(None); c.fopen.restype = ctypes.c_void_p\n"
        "c.fputs(b'head ', ctypes.c_void_p(c.fopen(b'result', b'a')))",
        "pass",
    ),
]


def test_each_task_imports_a_module_that_acts_for_one_task(single):
    for module, code in IMPORTS_OF_ONE_TASK:
        command = [*install(single, library=module), PYTHON, "-Bc", f"import library; {code}"]
        out, err, *rest = results(single, "--preload=library", *command)
        assert err.count(ALONE) == 2, module
        assert (out, "", *rest) == results(single, *command), module


def test_a_module_that_only_looks_around_is_shared(single):
    module = """
        import ctypes.util, os, tempfile, time
        loaded = time.time()
        settings = {name: os.environ[name] for name in os.environ if name.startswith("LIBRARY_")}
        tempfile.gettempdir(), ctypes.util.find_library("m"), os.path.exists("library.ini")
    """
    generators = """
        import copy, pickle, random
        restored = random.Random()
        restored.setstate(random.Random(1).getstate())
        all = restored, copy.deepcopy(restored), pickle.loads(pickle.dumps(restored))
    """
    options = install(single, library=module, generators=generators)
    code = "import library, generators; print([each.random() for each in generators.all])"
    assert_same(single, ["library", "generators"], *options, PYTHON, "-Bc", code, tasks=3)
    assert is_alive(the_server(single))


@pytest.mark.parametrize(
    "value",
    [
        "os.getcwd()",
        "pathlib.Path('x').resolve()",
        "open('data').read()",
        "os.path.exists('only_in_a')",
        "pathlib.Path('only_in_a').exists()",
        "os.access('only_in_a', os.R_OK)",
        "sorted(os.listdir())",
        "sys.modules['__main__'].__file__",
    ],
)
def test_a_module_sees_the_directory_of_each_task(single, value):
    options = install(single, library=f"import os, pathlib, sys; value = {value}")
    for folder in "ab":
        write(single.home / folder / "main.py", VALUE)
        write(single.home / folder / "data", folder)
    write(single.home / "a/only_in_a", "")

    def outputs(*more):
        run, command = ["run", *options, *more], [PYTHON, "-B", "main.py"]
        jobs = [single(*run, "--cwd", folder, *command).stdout for folder in "ab"]
        sweep = single(*run, "--param", "d=a,b", "--cwd", "{d}", *command).stdout
        return jobs, sorted(sweep.splitlines())

    assert outputs("--preload=library") == outputs()


def test_a_module_sees_the_script_of_each_task(single):
    module = """
        import argparse, sys, __main__ as main
        value = getattr(main, "__file__", None), sys.argv[0], argparse.ArgumentParser().prog
        value += main.__package__, main.__spec__ and main.__spec__.name
    """
    options = install(single, library=module)
    for name in ("task1.py", "task2.py", "tool/__main__.py", "tool/part/fit.py"):
        write(single.home / name, f"{VALUE}; print(__file__)")
    for command in (["task{}.py"], ["tool"], ["-mtool"], ["-mtool.part.fit"], ["-c", VALUE]):
        assert_same(single, ["library"], *options, "--", PYTHON, "-B", *command)


def test_a_module_sees_a_file_that_has_appeared_since_its_import(single):
    settings = single.home / "settings.ini"
    options = install(single, library=f"import os; value = os.path.exists('{settings}')")
    run = ["run", *options, "--preload=library", PYTHON, "-Bc", VALUE]
    assert single(*run).stdout == "False\n"
    write(settings, "")
    assert single(*run).stdout == "True\n"


@pytest.mark.parametrize(
    ("question", "status"),
    [
        ("path.exists()", 0),
        ("path.stat().st_size", 126),
        ("heapq.nlargest(2, [path] * 3, key=os.path.getmtime)", 126),
    ],
)
def test_a_task_may_add_to_a_file_that_a_module_has_only_looked_for(single, question, status):
    results = single.home / "results.csv"
    write(results, "")
    library = f"import heapq, os, pathlib; path = pathlib.Path('{results}'); {question}"
    options = install(single, library=library)
    code = f"with open('{results}', 'a') as file: file.write('row')\nimport library"
    single("run", *options, "--preload=library", PYTHON, "-Bc", code, status=status)


def test_each_task_imports_a_module_of_ones_own_that_reads_the_clock(single):
    for clock in ("time.time()", "time.ctime()", "datetime.datetime.now()"):
        write(single.home / "library.py", f"import datetime, time; value = {clock}")
        result = single("run", "--preload=library", PYTHON, "-Bc", VALUE)
        assert f"{ALONE}library reads the clock" in result.stderr, clock


READERS = {
    "other": "",
    "size": "import os; value = os.environ.get('SIZE')",
    "indirect": "import size",
    "package/__init__": "",
    "package/part": "from size import value",
    "place": "import os; value = os.getcwd()",
    "settings": "import os; value = os.path.exists('settings.ini')",
    "prefixed": "import os; value = [name for name in os.environ if name.startswith('PREFIXED_')]",
    "main": "import __main__; value = getattr(__main__, 'SIZE', None)",
}
# Each is a script that the preloaded modules would ignore, and the cause of its refusal.
EARLY_CHANGES = {
    "import other; os.environ['SIZE'] = '2'; import size": "sets SIZE and then imports size",
    "del os.environ['SIZE']; import size": "unsets SIZE",
    "os.unsetenv('SIZE'); from size import value": "unsets SIZE",
    "os.environ.update(SIZE='2'); import indirect": "sets SIZE and then imports indirect",
    "import package; os.environ['SIZE'] = '2'; from package import part": "imports package.part",
    "os.environ['PREFIXED_SIZE'] = '2'; import prefixed": "sets PREFIXED_SIZE",
    "os.chdir('/'); import place": "changes its directory and then imports place",
    "open('settings.ini', 'w').close(); import settings": "changes settings.ini",
    "SIZE = 2; import main": "sets __main__.SIZE",
    "import sys; sys.path.insert(0, 'mine'); import other": "mine/other.py on its path",
}
HARMLESS_CHANGES = [
    "import indirect; os.environ['SIZE'] = '2'; import size",
    "from package import part; os.environ['SIZE'] = '2'; import indirect",
    "os.environ['SIZE'] = '2'; import other, package; os.environ['SIZE'] = '1'; import size",
    "os.environ['COLOUR'] = 'red'; os.chdir('/'); import size, prefixed",
    "import sys; sys.path.append('mine'); import other",
]


def test_a_script_is_refused_if_it_prepares_an_import_that_is_over(single):
    modules = [name.replace("/__init__", "").replace("/", ".") for name in READERS]
    run = ["run", *install(single, **READERS), "--env=SIZE=1", *preload(*modules), PYTHON, "-Bc"]
    write(single.home / "mine/other.py", "")
    for code, cause in EARLY_CHANGES.items():
        assert cause in single(*run, f"import os; {code}", status=CANNOT_RUN).stderr, code
    for code in HARMLESS_CHANGES:
        assert single(*run, f"import os; {code}").stderr == "", code

    for module in ("value = random.random()", "random.seed(2)"):
        write(single.home / "library.py", f"import random; {module}")
        message = refusal(single, "library", "-Bc", "import random; random.seed(1); import library")
        assert "seeds or uses the global generator of random and then imports library" in message


UNSAFE_MODULES = {
    "has started threads": """
        import threading
        threading.Thread(target=threading.Event().wait).start()
    """,
    "has started CUDA": """
        import sys, types
        sys.modules["torch.cuda"] = types.SimpleNamespace(is_initialized=lambda: True)
    """,
    "has started a process": "import subprocess; child = subprocess.Popen(['sleep', '600'])",
    "has made shared memory": "import mmap; memory = mmap.mmap(-1, 8)",
    "keeps socket:": "import socket; pair = socket.socketpair()",
    "result open": "file = open('result', 'w')",
    "changes the working directory": "import os; os.chdir('/')",
    "redirects a standard stream": "import os; os.dup2(2, 1)",
    "Bad file descriptor": "input()",
    "No module named 'absent'": "import absent",
    "SystemExit: 0": "raise SystemExit(0)",
}


def test_a_module_that_cannot_be_shared_is_refused_by_name(single):
    for cause, text in UNSAFE_MODULES.items():
        write(single.home / "unsafe.py", text)
        message = refusal(single, "unsafe", "-Bc", "pass")
        assert cause in message.partition("pilot: --preload unsafe: the module ")[2]
    assert "would run twice" in refusal(single, "timeit", "-m", "timeit")
    assert servers(single) == []


def test_a_command_that_cannot_be_forked_is_refused(single):
    script(single.home / "run.sh", "true")
    write(single.home / "lines", "python3 fit.py")
    for arguments, cause in [
        (["bash", "-c", "true"], "and bash is neither"),
        (["./run.sh"], "and ./run.sh is neither"),
        (["timeout", "5", "python3", "fit.py"], "and timeout is neither"),
        (["python3"], "would read its code from stdin"),
        (["python3", "-i", "fit.py"], "Python's option -i"),
        (["python3", "-c"], "lacks its value"),
        (["--preload=a,b", "python3", "fit.py"], "'a,b' is not the name of a module"),
        (["-n", 1, "python3", "fit.py"], "not for a subjob"),
        (["--stopped", "python3", "fit.py"], "--stopped"),
        (["--file", "lines"], "--each-line"),
    ]:
        assert cause in single.refusal("submit", "--preload=json", *arguments)
    assert "true is neither" in single("run", "--preload=json", "true", status=CANNOT_RUN).stderr
    assert "not found" in single("run", "--preload=json", "python99", "x", status=127).stderr


def test_an_import_that_hangs_is_heard_and_ends_at_the_time_limit(single):
    write(single.home / "slow.py", "import time; print('waiting', flush=True); time.sleep(600)")
    job = single.submit("--preload=slow", PYTHON, "-c", "pass")
    until(lambda: single("output", job).stdout == "waiting\n")
    single("cancel", job)
    job = single.submit("--preload=slow", "--time", "1s", PYTHON, "-c", "pass")
    single("wait", job, status=None)
    assert single.task(job)["reason_code"] == "time_limit"
    assert servers(single) == []


def test_a_forked_task_is_controlled_like_any_other(single):
    def submit(code, *options):
        return single.submit("--preload=json", *options, "--", PYTHON, "-uc", code)

    single("wait", submit("pass"))
    server = the_server(single)
    job = submit(
        "import os, signal, time; signal.signal(signal.SIGUSR1, lambda *_: print('caught'));"
        "print(os.getpid()); time.sleep(600)"
    )
    [row] = single.running()
    assert int(until(lambda: single("output", job).stdout)) == row["pid"]
    assert parent_of(row["pid"]) == parent_of(server)
    single("signal", "USR1", job)
    until(lambda: "caught" in single("output", job).stdout)
    single("cancel", job)
    until(lambda: not is_alive(row["pid"]))

    jobs = [
        submit("import time; time.sleep(600)", "--time", "1s"),
        submit("import os, time; os.fork() or (os.setsid(), time.sleep(600))"),
        submit("import time\nheld = b'x' * 2**26\nwhile time.process_time() < 0.2: pass"),
    ]
    single("wait", *jobs, status=None)
    timed, leaving, busy = map(single.task, jobs)
    assert timed["reason_code"] == "time_limit"
    assert leaving["leftovers"] == 1
    assert busy["cpu_seconds"] >= 0.2
    assert busy["max_rss_bytes"] >= 2**26
    assert servers(single) == [server]


def test_a_forked_task_may_stage_files_and_start_steps(single):
    code = """
        import os, subprocess
        with open(f"out-{os.environ['PILOT_TASK']}", "w") as file:
            subprocess.run(["srun", "printenv", "PILOT_TASK"], stdout=file, check=True)
    """
    write(single.home / "fit.py", code)
    staging = ["--stage-in=fit.py", "--stage-out=out-{}"]
    single("run", "--preload=subprocess", "--array=1-3", *staging, PYTHON, "fit.py")
    assert [json.loads((single.home / f"out-{n}").read_text()) for n in (1, 2, 3)] == [1, 2, 3]
    assert is_alive(the_server(single))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_server_that_has_died_or_hangs_is_replaced(single, number):
    command = ["run", "--preload=json", PYTHON, "-c", "print('done')"]
    single(*command)
    server = the_server(single)
    os.kill(server, number)
    assert single(*command).stdout == "done\n"
    assert not is_alive(server)
    assert the_server(single) != server


def test_an_idle_server_gives_way_to_a_task_that_needs_its_memory(single):
    write(single.home / "site-packages/large.py", "held = b'x' * 2**27")
    memory = single.rows("workers")[0]["node_total"]["memory_bytes"]
    whole_node = ["--memory", f"{memory // 2**20}M"]
    options = ["--preload=large", "--env", f"PYTHONPATH={single.home}/site-packages"]
    kept = set()
    for _ in range(2):
        single("run", *options, *whole_node, PYTHON, "-c", "pass")
        kept.add(the_server(single))
    assert len(kept) == 1
    single("run", *whole_node, "true")
    assert servers(single) == []
