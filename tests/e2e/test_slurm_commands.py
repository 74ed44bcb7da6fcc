"""What is pilot's own about Slurm's commands. tests/cluster compares the rest with Slurm."""

import os
import re
import signal

import pytest

from harness import REFUSED, gate, lines_of, script, until


@pytest.fixture
def slurm(pilot):
    """A pilot with four workers, whose user has Slurm's commands in PATH."""
    pilot("start", "--per-node", 4, "--wait")
    pilot.env["PATH"] = f"{pilot('slurm', '--bin').stdout.strip()}:{pilot.env['PATH']}"
    return pilot


def sbatch(user, *arguments, **options):
    return int(user.execute("sbatch", "--parsable", *arguments, **options).stdout)


def test_a_private_pilot_waits_for_all_jobs(pilot):
    script(pilot.home / "inner", "echo inner")
    script(
        pilot.home / "all", f"sbatch -Q --wrap '{gate()}; sbatch -o out inner'; touch go; exit 7"
    )
    pilot("slurm", "--per-node", 2, "--", "./all", status=7)
    assert lines_of(pilot.home / "out") == ["inner"]
    until(lambda: not pilot.processes())


def test_term_ends_the_command_and_the_private_pilot(pilot):
    code = "sbatch --wrap 'touch started; sleep 600'; exec sleep 600"
    process = pilot.background("slurm", "--", "sh", "-c", code)
    until((pilot.home / "started").exists)
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM
    until(lambda: not pilot.processes())


def test_a_started_pilot_is_used_and_not_waited_for(started):
    code = "echo ${SLURM_JOB_ID-none}; sbatch -Q --wrap 'sleep 600'"
    environment = {"SLURM_JOB_ID": "12", "PILOT_DIR": started.dir}
    assert started("slurm", "sh", "-c", code, env=environment).stdout == "none\n"
    assert started.running()[0]["job"] == 1


def test_no_id_comes_twice(pilot):
    submit = ["slurm", "--", "sbatch", "--parsable", "-o", "/dev/null", "--wrap", "true"]
    first = int(pilot(*submit, "--array", "1-500").stdout)
    assert first + 500 <= int(pilot(*submit).stdout) < 2**31


def test_ids_are_unique_without_the_file_that_counts_them(slurm):
    (slurm.dir.parent / "last-slurm-id").mkdir()
    first = sbatch(slurm, "-o", "/dev/null", "-a", "1-100", "--wrap", "true")
    assert sbatch(slurm, "--wrap", "true") >= first + 100


def test_pilots_commands_show_the_ids(slurm):
    slurm.submit("true")
    first = sbatch(slurm, "-W", "-a", "5-6", "--wrap", "true")
    assert [job["slurm_id"] for job in slurm.status()["jobs"]] == [None, first]
    assert [task["slurm_id"] for task in slurm.rows("tasks", 2)] == [first, first + 1]
    assert f"\n2    {first}  wrap" in slurm("status").stdout
    assert "PilotJob=2" in slurm.execute("scontrol", "show", "job", first + 1).stdout


def test_jobs_stay_visible_until_they_are_forgotten(slurm):
    first = sbatch(slurm, "-W", "--wrap", "true")
    sacct = ["sacct", "-nXP", "-o", "jobid,state"]
    slurm("stop")
    assert slurm.execute(*sacct).stdout == f"{first}|COMPLETED\n"
    slurm("start", "--wait")
    slurm("forget", 1)
    assert slurm.execute(*sacct, "-j", first).stdout == ""


def test_a_long_listing_comes_in_pages(slurm):
    first = sbatch(slurm, "-H", "-a", "1-24000", "--wrap", "true")
    slurm.execute("scancel", f"{first}_[2-24000:2]")
    assert slurm.execute("squeue", "-hro", "%K").stdout.split() == [
        str(index) for index in range(1, 24000, 2)
    ]
    assert slurm.execute("sacct", "-nP", "-o", "jobid").stdout.count("\n") == 2


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--nodelist=n1", "--nodelist: pilot chooses"),
        ("--begin=now+1hour", "--begin: "),
        ("--gpu-bind=map_gpu:1", "--gpu-bind: "),
        ("--container=image", "--container: "),
        ("--dependency=afterok:1?afterok:2", "'?'"),
        ("--dependency=afterok:12", "Job dependency problem"),
        ("--cpus-per-task=4096", "it needs 4096 cores"),
        ("--nodes=2", "Requested node configuration is not available"),
        ("--licenses=matlab:2", "the resource matlab"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(slurm, option, words):
    result = slurm.execute("sbatch", option, "--wrap", "true", status=None)
    assert (result.returncode in (1, 255), result.stdout) == (True, "")
    assert result.stderr.startswith("sbatch: error: ")
    assert words in result.stderr
    assert slurm.status()["jobs"] == []


def test_a_bad_directive_is_refused_with_its_line(slurm):
    script(slurm.home / "job", "#SBATCH -t 5\n#SBATCH \u2013mem=4G\ntrue")
    assert "job, line 3: " in slurm.execute("sbatch", "job", status=255).stderr
    assert "job, line 3: " in slurm.refusal("submit", "job")
    script(slurm.home / "job", "#PBS -J 1-3\ntrue")
    assert "#PBS -J 1-3" in slurm.execute("sbatch", "job", status=1).stderr
    sbatch(slurm, "--ignore-pbs", "job")


def test_an_exclusive_job_has_its_node_alone(slurm):
    sbatch(slurm, "--exclusive", "--wrap", gate())
    slurm.running()
    assert slurm.execute("sinfo", "-ho", "%t").stdout == "alloc\n"


def test_an_exclusive_job_has_all_gpus_and_mpirun_fills_its_node(pilot):
    pilot("start", "--per-node", 4, "--wait", env={"CUDA_VISIBLE_DEVICES": "0,1"})

    def output_of(code, *options):
        pilot("slurm", "--", "sbatch", "-W", "-o", "out", *options, "--wrap", code)
        return lines_of(pilot.home / "out")

    for tasks in (1, 2, 4):
        assert output_of("echo $CUDA_VISIBLE_DEVICES", "--exclusive", f"-n{tasks}") == ["0,1"]
    ranks = output_of("pilot mpiexec printenv PILOT_SIZE", "--exclusive")
    assert len(ranks) >= 4
    assert set(ranks) == {str(len(ranks))}
    assert output_of("pilot mpiexec printenv PILOT_SIZE", "--exclusive", "-n2") == ["2", "2"]
    assert output_of("echo $SLURM_GPUS_PER_NODE", "--gpus-per-node=2") == ["2"]


def test_a_map_of_cpus_is_passed_over_with_a_warning(slurm):
    result = slurm.execute("srun", "-n2", "--cpu-bind=map_cpu:49,57", "echo", "ran")
    assert result.stdout == "ran\nran\n"
    assert "--cpu-bind: the map or mask is not used" in result.stderr


def test_run_honours_sbatch_lines(started):
    (started.home / "job").write_text(
        "#!/bin/bash\n#SBATCH -a 1-3 -J named -p any\necho $SLURM_JOB_NAME$SLURM_ARRAY_TASK_ID\n"
    )
    assert sorted(started("run", "job").stdout.split()) == ["named1", "named2", "named3"]
    assert started("run", "--array", "7", "--name", "own", "job").stdout == "own7\n"
    assert started("run", "--ignore-directives", "job").stdout == "\n"
    assert "#SBATCH lines are read only" in started.refusal("run", "bash", "job")


def test_a_script_with_several_tasks_runs_once(started):
    (started.home / "inner").mkdir()
    script(started.home / "job", "#SBATCH -n 2 -D inner -o %x.out\necho $SLURM_NTASKS; echo b >&2")
    started("wait", started.submit("job"))
    assert lines_of(started.home / "inner/job.out") == ["2", "b"]
    assert started("run", "-n", 1, "--stdout", "own", "job").stderr == "b\n"
    assert lines_of(started.home / "inner/own") == ["1"]


def test_a_job_with_changed_sbatch_lines_is_not_retried(started):
    script(started.home / "job", "#SBATCH -J one\nfalse")
    started("run", "job", status=1)
    script(started.home / "job", "#SBATCH -J two\ntrue")
    assert "#SBATCH lines of job 1's script have changed" in started.refusal("retry", 1)


def test_a_job_that_reaches_its_limit_has_timed_out(slurm):
    script(slurm.home / "job", "#SBATCH -t 600\nsleep 600")
    slurm("run", "--time", "1s", "job", status=128 + signal.SIGTERM)
    assert slurm.execute("sacct", "-nP", "-o", "state,exitcode").stdout == (
        "TIMEOUT|0:0\nCANCELLED|0:15\n"
    )


def test_requeue_runs_a_job_again(slurm):
    code = f"echo started >>log; {gate()}"
    first = sbatch(slurm, "--wrap", code)
    until(lambda: lines_of(slurm.home / "log"))
    slurm.execute("scontrol", "requeue", first)
    until(lambda: len(lines_of(slurm.home / "log")) == 2)
    (slurm.home / "go").touch()
    slurm("wait", 1)
    slurm.execute("scontrol", "requeue", first)
    slurm("wait", 1)
    assert "Restarts=2" in slurm.execute("scontrol", "show", "job", first).stdout
    once = sbatch(slurm, "-W", "--no-requeue", "--wrap", "true")
    assert "--no-requeue" in slurm.execute("scontrol", "requeue", once, status=1).stderr


def test_a_job_that_runs_again_is_told_so(slurm):
    code = "srun -o log echo ${SLURM_RESTART_COUNT-first}"
    first = sbatch(slurm, "-W", "--open-mode=append", "--wrap", code)
    slurm.execute("scontrol", "requeue", first)
    slurm("wait", 1)
    assert lines_of(slurm.home / "log") == ["first", "1"]


def test_pilot_itself_finds_the_real_commands(slurm):
    real = slurm.home / "real"
    script(real / "sbatch", 'echo "the real one, with $(command -v squeue)" >&2; exit 1')
    script(real / "squeue", "true")
    own, rest = slurm.env["PATH"].split(os.pathsep, 1)
    start = ["start", "--site", "slurm", "--walltime", "5m"]
    result = slurm(*start, env={"PATH": f"{own}:{real}:{rest}"}, status=REFUSED)
    assert f"the real one, with {real}/squeue" in result.stderr


def test_srun_outside_a_task_passes_its_input_on(slurm):
    assert slurm.execute("srun", "cat", input="words\n").stdout == "words\n"


def test_a_private_pilot_does_not_wait_for_a_job_that_is_left_held(pilot):
    result = pilot("slurm", "--", "sbatch", "--hold", "--wrap", "true", status=125)
    assert "it is held" in result.stderr


@pytest.mark.parametrize(
    ("theirs", "own", "count"),
    [(["-a1-2"], [], 1), ([], ["-a1-2"], 2), (["-a1-2"], ["-a1-3"], 3)],
)
def test_aftercorr_without_counterparts_is_afterok(slurm, theirs, own, count):
    code = f'[ "$SLURM_ARRAY_TASK_ID" = 1 ] && exit; {gate()}; touch done'
    first = sbatch(slurm, *theirs, "--wrap", code)
    second = sbatch(slurm, *own, "-d", f"aftercorr:{first}", "--wrap", "test -e done")
    until(lambda: slurm.execute("squeue", "-hj", first, "-o%t").stdout == "R\n")
    assert slurm.execute("squeue", "-hrj", second, "-o%r").stdout == "Dependency\n" * count
    (slurm.home / "go").touch()
    slurm("wait", 2)


def test_aftercorr_between_arrays_goes_element_by_element(slurm):
    first = sbatch(slurm, "-a1-3", "--wrap", f"[ $SLURM_ARRAY_TASK_ID = 1 ] || {gate()}")
    sbatch(slurm, "-a1-2", "-d", f"aftercorr:{first}", "--wrap", "true")
    slurm("wait", "2.1")
    assert slurm.execute("squeue", "-ht", "PD", "-o%K %r").stdout == "2 Dependency\n"


@pytest.fixture
def login(slurm):
    """A user whose profile puts stand-ins for the real commands first in PATH."""
    (slurm.home / "real").mkdir()
    for name in ("sbatch", "squeue", "srun"):
        script(slurm.home / "real/bin" / name, "echo real")
    profile = f"PATH={slurm.home}/real/bin:/usr/bin:/bin; PROFILE=read\n"
    (slurm.home / ".profile").write_text(profile)
    return slurm


@pytest.mark.parametrize("shell", ["/bin/bash -l", "/usr/bin/env -S bash --login", "/bin/sh -el"])
@pytest.mark.parametrize(
    "way", [("sbatch", "-W"), ("pilot", "run"), ("pilot", "slurm", "--")], ids=" ".join
)
def test_a_login_script_keeps_the_commands(login, shell, way):
    job = script(login.home / "job", "")
    job.write_text(
        f"#!{shell}\n#SBATCH -t 5\n"
        'echo $PROFILE "$1" $(env srun echo step) $(env squeue -ho %u | grep -c real) >out\n'
        "exit 3\n"
    )
    run = login if way[0] == "pilot" else lambda *words, **k: login.execute(way[0], *words, **k)
    run(*way[1:], "./job", "a  b", status=3)
    assert lines_of(login.home / "out") == ["read a  b step 0"]


# It prints `own` if bash, `command -v` and other programs all find pilot's commands.
WHOSE_COMMANDS = (
    'found=$(command -v sbatch) && [ -x "$found" ] && [ "$found" -ef "$(command -v srun)" ] && '
    '[ "$(env srun --version)" != real ] && echo own'
)


def output_of_job(user, code, **options):
    script(user.home / "job", "").write_text(f"#!/bin/bash\nset -eu\n{code}\n")
    user.execute("sbatch", "-W", "-o", "out", "-e", "errors", "job", **options)
    return lines_of(user.home / "out")


@pytest.mark.parametrize(
    "change",
    [
        "source /etc/profile; source ~/.profile",
        "source /usr/share/lmod/lmod/init/bash; module load slurm",
        'eval "$(cat conda.sh)"; conda activate',
    ],
)
def test_the_commands_stay_first_when_a_script_changes_path(login, change):
    if "lmod" in change and not os.path.exists("/usr/share/lmod"):
        pytest.skip("Lmod is not installed")
    (login.home / "slurm.lua").write_text(f'prepend_path("PATH", "{login.home}/real/bin")\n')
    (login.home / "conda.sh").write_text("conda() { PATH=~/real/bin:$PATH; hash -r; }\n")
    code = f"set +u; {change}; {WHOSE_COMMANDS}; type -ap sbatch | grep -c real || :; echo $PATH"
    own, ignored, path = output_of_job(login, code, env={"MODULEPATH": login.home})
    assert (own, ignored) == ("own", "0")
    assert "/real/bin" in path


def test_bash_passes_over_real_commands_that_a_script_puts_first(login):
    assert output_of_job(login, "PATH=~/real/bin:$PATH; srun echo step") == ["step"]


def test_any_login_bash_keeps_the_commands(login):
    assert login("slurm", "--", "bash", "-lc", WHOSE_COMMANDS).stdout == "own\n"
    assert output_of_job(login, f"bash -lc '{WHOSE_COMMANDS}'") == ["own"]
    assert login("slurm", "--", "bash", "-li", input=WHOSE_COMMANDS).stdout.endswith("own\n")


def test_the_users_bash_env_is_read_and_is_all_that_other_jobs_inherit(slurm):
    (slurm.home / "start").write_text("OWN=read\n")
    own = {"BASH_ENV": "$HOME/start"}
    assert output_of_job(slurm, "bash -xc 'echo $OWN'", env=own) == ["read"]
    assert "pilot_" not in (slurm.home / "errors").read_text()
    plain = slurm("slurm", "--", "bash", "-c", "pilot run -- env; true", env=own).stdout
    assert "\nBASH_ENV=$HOME/start\n" in f"\n{plain}"
    assert "_PILOT_COMMANDS" not in plain
    assert "_PILOT_BASH_ENV" not in plain


def test_an_id_may_name_millions_of_elements(slurm):
    first = sbatch(slurm, "-H", "-a", "1-4000000", "--wrap", "true")
    slurm.execute("scancel", f"{first}_[3-3999990,3999992-4000001:4]")
    listed = slurm.execute("squeue", "-ho", "%K", "-j", f"{first}_[2-3999996]").stdout
    assert listed == "2,3999991,3999993-3999995\n"
    assert "no job" in slurm.execute("scontrol", "hold", f"{first}_[0,5-6]", status=1).stderr


@pytest.mark.parametrize("hidden", ["\033[0m", "\u00a0", "\u200b", "\ufeff", "\033[1;32m\n"])
@pytest.mark.parametrize("way", [("sbatch", "-W"), ("pilot", "run")], ids=" ".join)
def test_an_invisible_character_ends_the_directives_with_a_warning(slurm, hidden, way):
    script(slurm.home / "job", f"{hidden}#SBATCH -J named\necho $SLURM_JOB_NAME >name")
    result = slurm(*way[1:], "job") if way[0] == "pilot" else slurm.execute(*way, "job")
    assert "job, line 2: it begins with an invisible character" in result.stderr
    assert lines_of(slurm.home / "name") != ["named"]


def test_srun_kills_the_other_ranks_some_time_after_the_first_has_exited(slurm):
    code = "[ $SLURM_PROCID = 0 ] || exec sleep 600"
    result = slurm.execute("srun", "-n3", "--wait=1", "sh", "-c", code, status=137)
    assert "the first rank exited 1 s ago" in result.stderr
    slurm.execute("srun", "-n3", "--wait=600", "true")


def test_scancel_by_state_takes_millions_of_elements_at_once(slurm):
    sbatch(slurm, "-H", "-a", "1-4000000", "--wrap", "true")
    runs = sbatch(slurm, "-a", "1-4000000:2%1", "--wrap", gate())
    until(lambda: slurm.execute("squeue", "-ht", "R").stdout)
    slurm.execute("scancel", "-t", "PD")
    assert slurm.execute("squeue", "-ho", "%i %t").stdout == f"{runs}_1 R\n"


def test_an_array_is_at_its_limit_only_while_that_many_run(slurm):
    limited = sbatch(slurm, "-a1-3%1", "--exclusive", "--wrap", gate())
    until(lambda: slurm.execute("squeue", "-ht", "R").stdout)
    other = sbatch(slurm, "-a1-3%2", "--exclusive", "--wrap", "true")
    assert sorted(slurm.execute("squeue", "-ht", "PD", "-o", "%F %r").stdout.splitlines()) == [
        f"{limited} JobArrayTaskLimit",
        f"{other} Resources",
    ]
    assert slurm.execute("squeue", "-hj", f"{limited}_3", "-o%r").stdout == "JobArrayTaskLimit\n"


def test_the_output_file_says_why_a_job_has_died(slurm):
    slurm.execute("sbatch", "-W", "-o", "bad", input="#!/bin/nobash\n", status=127)
    assert re.fullmatch(r"pilot: error: .*/bin/nobash.*\n", (slurm.home / "bad").read_text())

    job = sbatch(slurm, "-n2", "-o", "cancelled", "--wrap", "echo begun; exec sleep 600")
    until(lambda: lines_of(slurm.home / "cancelled"))
    slurm.execute("scancel", job)
    slurm("wait", 2, status=None)
    assert re.fullmatch(
        rf"begun\npilot: error: \*\*\* JOB {job} ON \S+ CANCELLED AT [-\d]+T[:\d]+ \*\*\*\n",
        (slurm.home / "cancelled").read_text(),
    )

    script(slurm.home / "job", "#SBATCH -o late\nexec sleep 600")
    slurm("run", "--time", "1s", "job", status=128 + signal.SIGTERM)
    assert lines_of(slurm.home / "late")[-1].endswith(" DUE TO TIME LIMIT ***")


@pytest.mark.parametrize("name", ["salloc", "sstat"])
def test_commands_that_pilot_lacks_are_refused(slurm, name):
    folder = slurm("slurm", "--bin").stdout.strip()
    assert "pilot has no such command" in slurm.execute(f"{folder}/{name}", status=1).stderr


def test_a_login_script_that_runs_only_unless_it_is_sourced_runs(started):
    code = (
        '#!/bin/bash -lu\nmain() { type -P srun; echo $-; }\n(return 0 2>/dev/null) || main "$@"\n'
    )
    (started.home / "job.sh").write_text(code)
    # Under -u, Lmod's profile needs a user's name.
    started("slurm", "--", "sbatch", "--wait", "-o", "out", "job.sh", env={"USER": "someone"})
    srun, flags = (started.home / "out").read_text().splitlines()[-2:]
    assert srun.endswith("pilot-launchers/srun")
    assert "u" in flags


def test_launchers_start_as_many_ranks_as_a_job_with_unlike_nodes_has_tasks(pilot):
    pilot("access", "door", "--listen", "lo")
    for _ in range(3):
        pilot.background("worker", "--connect", "door", "--per-node", 2)
    until(lambda: len(pilot.rows("workers")) == 6)

    def ranks_by_node(tasks, launcher):
        code = f"echo $SLURM_TASKS_PER_NODE; {launcher} printenv PILOT_NODE"
        pilot("slurm", "--", "sbatch", "-W", "-N3", "-n", tasks, "-o", "out", "--wrap", code)
        described, *nodes = lines_of(pilot.home / "out")
        return described, sorted(map(nodes.count, set(nodes)))

    for launcher in ("srun", "pilot mpiexec", "pilot mpiexec --map-by node"):
        assert ranks_by_node(4, launcher) == ("2,1(x2)", [1, 1, 2]), launcher
        assert ranks_by_node(5, launcher) == ("2(x2),1", [1, 2, 2]), launcher
