"""What was submitted is what runs."""

import os
import time

import pytest

from harness import gate, lines_of, need, script, until

PRINTERS = {
    "sh": "#!/bin/sh\necho {}\n",
    "bash": "#!/usr/bin/env bash\necho {}\n",
    "bash that looks for itself": "#!/bin/bash\n: $BASH_SOURCE; echo {}\n",
    "no interpreter": "echo {}\n",
    "python3": "#!/usr/bin/python3\nprint({})\n",
    "perl": '#!/usr/bin/perl -w\nprint "{}\\n";\n',
}


def write(pilot, text, name="job"):
    script(pilot.home / name, "").write_text(text)


@pytest.mark.parametrize("language", PRINTERS)
@pytest.mark.parametrize("has_workers", [False, True])
def test_a_loop_may_rewrite_one_script_for_each_job(started, language, has_workers):
    holder = started.submit_sh("true" if has_workers else gate())
    for value in (10, 20, 30):
        write(started, PRINTERS[language].format(value))
        started.submit("--after", holder, "./job")
    (started.home / "go").touch()
    started("wait", "all")
    assert started("output", "2-4").stdout == "10\n20\n30\n"


def test_a_script_that_is_open_for_writing_runs_from_a_copy(started):
    write(started, PRINTERS["bash that looks for itself"].format(10))
    with (started.home / "job").open("a"):
        assert started("run", "./job").stdout == "10\n"
    assert not list(started.home.glob(".pilot-*"))


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("sub/job", '#!/bin/bash\nsource "$(dirname "${BASH_SOURCE[0]}")/beside"; echo $V\n'),
        ("bash -euo pipefail sub/job", "echo found\n"),
        ("env A=1 timeout 60 sub/job", "echo found\n"),
        ("python3 -O -W error sub/job", "import beside; print(beside.V)\n"),
        ("perl -w sub/job", 'use FindBin; print "found\\n" if -e "$FindBin::Bin/beside"\n'),
    ],
)
def test_a_changed_script_finds_the_files_beside_it_and_leaves_none(started, command, text):
    holder = started.submit_sh(gate())
    write(started, text, "sub/job")
    for name in ("beside", "beside.py"):
        (started.home / "sub" / name).write_text("V='found'\n")
    job = started.submit("--after", holder, *command.split())
    write(started, "broken\n", "sub/job")
    (started.home / "go").touch()
    started("wait", job)
    assert started("output", job).stdout == "found\n"
    assert not list(started.home.glob("sub/.pilot*"))


@pytest.mark.parametrize("look", ["", "$BASH_SOURCE"])
def test_a_running_script_is_not_disturbed_by_a_new_text(started, look):
    text = f"#!/bin/bash\n: {look}\ntouch begun\n{gate()}\necho {{}}\n"
    write(started, text.format("old"))
    job = started.submit("bash", "job")
    until((started.home / "begun").exists)
    write(started, text.format("new"))
    (started.home / "go").touch()
    started("wait", job)
    assert started("output", job).stdout == "old\n"


def test_a_loop_runs_no_text_twice_though_its_script_looks_for_its_folder(started):
    text = f'#!/bin/bash\ncd "$(dirname "$0")"\ntouch begun\n{gate()}\necho {{}} >>results\n'
    write(started, text.format("old"))
    os.utime(started.home / "job", (time.time() + 600,) * 2)  # new, however slow we are
    started.submit("./job")
    until((started.home / "begun").exists)
    write(started, text.format("new"))
    (started.home / "go").touch()
    started("wait", 1)
    assert lines_of(started.home / "results") == ["old"]


@pytest.mark.parametrize(
    "text",
    [
        '#!/bin/sh -e\necho "$0" "$#" "$2"; false; echo not here\n',
        '#!/bin/bash\necho "$0 $LINENO $*"\nabsent\n(return 2>&-) && echo sourced\nexit 4\n',
        '#!/bin/bash\n[[ $0 == "${BASH_SOURCE[0]}" ]] && dirname "$0"\n',
        "#!/usr/bin/env -S bash -u\necho $0 $-\n",
        '#!/bin/bash\nf() { echo "${FUNCNAME[*]}"; }; f\necho "${X:?}"\n',
        "#!/usr/bin/python3\nimport sys, beside\nprint(__name__, sys.argv, sys.path, sorted(dir()))"
        "\nimport multiprocessing as m, os\nprint(os.path.realpath(__file__))\ndef f(x): return x\n"
        "if __name__ == '__main__': print(m.get_context('fork').Pool(1).map(f, [1])); exit(3)\n",
        '#!/usr/bin/perl\nprint "$0 @ARGV\\n";\n',
    ],
)
def test_an_unchanged_script_cannot_tell(started, text):
    need("perl")
    write(started, text, "sub/job")
    (started.home / "sub/beside.py").touch()
    direct = started.execute("sub/job", "a", "b c", status=None)
    result = started("run", "sub/job", "a", "b c", status=direct.returncode)
    assert result.stdout == direct.stdout != ""
    assert result.stderr.startswith(direct.stderr)


def test_a_deleted_script_runs_and_is_retried(started):
    holder = started.submit_sh(gate())
    write(started, "#!/bin/sh\necho ran; [ $PILOT_ATTEMPT = 2 ]\n")
    job = started.submit("--after", holder, "./job")
    (started.home / "job").unlink()
    (started.home / "go").touch()
    started("wait", job, status=1)
    started("retry", job)
    started("wait", job)
    assert started("output", job).stdout == "ran\n"


def test_retry_takes_the_mended_script_while_other_tasks_run_on(started):
    text = f'#!/bin/sh\n[ "$1" = 1 ] && {gate()}\necho $1 {{}}\n'
    write(started, text.format("broken; [ $1 = 1 ]"))
    job = started.submit("--array", "1-2", "./job", "{}")
    until(lambda: started.task("1.2")["state"] == "failed")
    write(started, text.format("mended"))
    started("retry", job)
    started("wait", "1.2")
    (started.home / "go").touch()
    started("wait", job)
    assert started("output", job).stdout == "1 broken\n2 mended\n"


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        (["--array", "1-2", "echo", "new"], "another command: ./job instead of echo new"),
        (["--array", "1-4", "./job"], "another list of tasks: 1-2 instead of 1-4"),
        (["--array", "01-02", "./job"], "another count of digits"),
        (["--array", "1-2", "--retries", 2, "./job"], "another --retries: none instead of 2"),
        (["--array", "1-2", "--env", "A=1", "./job"], "another --env"),
    ],
)
def test_a_key_stands_for_one_job(started, change, difference):
    write(started, "#!/bin/sh\necho old\n")
    same = ["--key", "sweep", "--array", "1-2", "./job"]
    assert started.submit(*same) == started.submit(*same, env={"SESSION": "other"}) == 1
    assert difference in started.refusal("run", "--key", "sweep", *change)
    write(started, "#!/bin/sh\necho new\n")
    assert "another text of its script" in started.refusal("run", *same)


@pytest.mark.parametrize(
    "line",
    [
        *[" #SBATCH --array=1-3", "#PBS -J 1-3", "#BSUB -J a[1-3]", "#$ -t 1-3", "#HQ --array 1-3"],
        *["#DISBATCH REPEAT 3", "#pilot --array 1-3", "# PILOT --array 1-3", "#PILOT: -n 2"],
        *["#PILOT\u00a0--array 1-3", "#PILOT--array 1-3", "true\n#PILOT --array 1-3"],
    ],
)
def test_a_directive_that_pilot_does_not_read_is_refused(started, line):
    script(started.home / "job", f"{line}\necho ran")
    number = 2 + line.count("\n")
    assert started.refusal("run", "./job").startswith(f"pilot: job, line {number}: ")
    assert started("run", "--ignore-directives", "./job").stdout == "ran\n"
    script(started.home / "job", f"#PILOT --array 1-2\n{line}\necho ran")
    assert started("run", "./job").stdout == "ran\nran\n"
    assert started("run", "--ignore-directives", "./job").stdout == "ran\n"


def test_own_directives_that_would_go_unread_are_refused(started):
    script(started.home / "job", "#PILOT --env N=1\nfalse")
    assert "job, line 2: #PILOT" in started.refusal("run", "bash", "job")
    started("run", "./job", status=1)
    script(started.home / "job", "#PILOT --env N=2\ntrue")
    assert "lines of job 1's script have changed" in started.refusal("retry", 1)


def test_ordinary_comments_are_no_directives(started):
    comments = ["#$Id: job 3 $", "#PBS is not needed", "##SBATCH -n 2", "# SBATCH -n 2", "#$ ---"]
    comments += ["# pilot study", "# pilot-job test", "# Pilot - a test", "# pilot run --array 1-3"]
    script(started.home / "job", "\n".join([*comments, "cat <<E", "#PILOT -n 2", "#$ -V", "E"]))
    assert started("run", "./job").stdout == "#PILOT -n 2\n#$ -V\n"


def test_placeholders_mean_the_same_everywhere(started):
    for name in ("in/a.b.txt", "c"):
        (started.home / name).parent.mkdir(exist_ok=True)
        (started.home / name).write_text(name)
    parts = "{} {.} {/} {//} {/.} {{}} {task}"
    started(
        *["run", "--each-line", "-", "--env", f"PARTS={parts} {{job}} {{rank}} {{attempt}}"],
        *["--cwd", "{//}", "--stdout", "{/.}.log", "sh", "-c", 'echo "$0" "$PARTS"; pwd', parts],
        input="in/a.b.txt\nc\n",
    )
    first, second = "in/a.b.txt in/a.b a.b.txt in a.b {}", "c c c . c {}"
    assert lines_of(started.home / "in/a.b.log") == [
        f"{first} {{task}} {first} 1 1 0 1",
        f"{started.home}/in",
    ]
    assert lines_of(started.home / "c.log")[0] == f"{second} {{task}} {second} 2 1 0 1"

    staged = [
        "--each-line",
        "-",
        "--stage-in",
        "{}",
        "--stage-out",
        "{.}.out",
        "cp",
        "{}",
        "{.}.out",
    ]
    started("run", *staged, input="in/a.b.txt\nc\n")
    assert lines_of(started.home / "in/a.b.out") == ["in/a.b.txt"]


def test_an_array_keeps_its_zeros_and_gives_each_member_its_seed(started):
    code = 'echo "$0 $SEED $PILOT_TASK"'
    started("run", "--array", "009-10", "--env", "SEED={}", "sh", "-c", code, "{}")
    assert started("output", 1).stdout == "009 009 9\n010 010 10\n"
    assert started("run", "--env", "JSON={}", "printenv", "JSON").stdout == "{}\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--stdout", "{/.}.log", "true"], "two tasks would overwrite a.log"),
        (["sh", "-c", "gzip {.}"], "would run each line as shell code"),
        (["touch", "out.{#}"], "{#} is no placeholder"),
    ],
)
def test_placeholders_that_cannot_be_meant_are_refused(started, words, cause):
    assert cause in started.refusal("run", "--each-line", "-", *words, input="x/a.c\ny/a.h\n")
