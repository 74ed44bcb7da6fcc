import concurrent.futures
import os
import resource
import signal

import pytest

from harness import PATIENCE, gate, lines_of, script, until
from pilotjob import Client, PilotError, Stranded


@pytest.fixture
def client(running):
    with Client() as opened:
        yield opened


def test_a_result_has_the_status_and_both_streams(client):
    result = client.submit(
        ["sh", "-c", "cat; echo $X >&2; exit 3"], stdin=b"\xff\0", env={"X": "y"}
    ).result()
    assert (result.state, result.exit_code, result.stdout, result.stderr) == (
        "failed",
        3,
        b"\xff\0",
        b"y\n",
    )


@pytest.mark.parametrize("array", ["2-6:2", "2-6:4,4", range(6, 1, -2), [6, 2, 4]])
def test_an_array_has_a_result_for_each_task(client, array):
    results = client.submit(["echo", "{}"], array=array).results()
    assert [(result.task, result.stdout) for result in results] == [
        (2, b"2\n"),
        (4, b"4\n"),
        (6, b"6\n"),
    ]


def test_tasks_follow_those_of_a_held_job_one_by_one(client):
    first = client.submit(["true"], array="1-2", hold=True)
    second = client.submit(["true"], array=[2], after_each=first)
    second.hold()
    first.release(2)
    assert not second.done()
    second.release()
    assert second.wait(PATIENCE)
    assert not first.done()
    first.cancel()


def test_cancelling_a_job_cancels_what_must_follow_it(client):
    first = client.submit(["sh", "-c", gate()], ranks=2)
    second, third = (
        client.submit(["true"], after=first),
        client.submit(["true"], after_any=[first.id]),
    )
    with pytest.raises(concurrent.futures.TimeoutError):
        second.wait(0.05)
    assert not first.done()
    first.cancel()
    assert [job.future().result(PATIENCE) for job in (first, second, third)] == [
        "cancelled",
        "cancelled",
        "succeeded",
    ]


def test_threads_share_a_client_through_a_restart(client, running):
    def echo(number):
        if number == 100:
            os.kill(running.status()["coordinator"]["pid"], signal.SIGKILL)
        return int(client.submit(["echo", str(number)]).result(PATIENCE).stdout)

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        assert list(threads.map(echo, range(200))) == list(range(200))
    assert len(running.status()["jobs"]) == 200


def test_a_callback_may_use_the_client(client):
    seen = []
    client.submit(["sleep", "0.1"]).future().add_done_callback(
        lambda _: seen.append(client.submit(["true"]).wait())
    )
    assert until(lambda: seen) == [True]


def test_it_starts_and_stops_a_pilot(here):
    client = Client()
    with pytest.raises(PilotError, match="no pilot runs"):
        client.submit(["true"])
    for _ in range(2):
        client.start(per_node=1, setup=["export A=1", "export B=2"], wait=True)
        assert client.submit(["printenv", "A", "B"]).result().stdout == b"1\n2\n"
        client.stop("drain")
    with pytest.raises(PilotError, match="no scheduler 'x'"):
        client.start(scheduler="x")


def test_waiting_ends_with_the_last_block(here):
    with Client() as client:
        client.start(walltime="1s")
        with pytest.raises(Stranded, match="walltime"):
            client.submit(["sleep", "60"]).wait(PATIENCE)


def test_a_connection_file_is_enough(running):
    running("access", "--client", "door")
    with Client(connect="door") as client:
        assert client.submit(["true"]).wait()


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"time": "10"}, ValueError),
        ({"memory": "4"}, ValueError),
        ({"core": 1}, TypeError),
        ({"array": "3-1"}, ValueError),
        ({"array": [1, 1]}, ValueError),
        ({"after": 99}, PilotError),
    ],
)
def test_a_bad_option_submits_nothing(client, running, options, error):
    with pytest.raises(error):
        client.submit(["true"], **options)
    assert running.status()["jobs"] == []


def test_submissions_that_do_not_wait_keep_their_order(client):
    stored = [client.submit_soon(["echo", str(number)], env={"N": "x"}) for number in range(500)]
    assert [future.result().id for future in stored] == list(range(1, 501))
    assert stored[-1].result().result().stdout == b"499\n"
    with pytest.raises(PilotError, match="no job 999"):
        client.submit_soon(["true"], after=999).result()


def test_short_jobs_in_a_row_keep_their_own_environment_and_umask(client, monkeypatch):
    gated = client.submit(["sh", "-c", gate()], ranks=2)
    jobs = []
    for number in range(300):
        monkeypatch.setenv("N", str(number % 3))
        former = os.umask(number % 2 * 0o70)
        jobs.append(client.submit(["sh", "-c", "echo $N $(umask)"], after_any=gated))
        os.umask(former)
    gated.cancel()
    assert [job.result().stdout for job in jobs] == [
        b"%d 00%d0\n" % (number % 3, number % 2 * 7) for number in range(300)
    ]


def test_jobs_that_travel_together_are_stored_or_refused_each_by_itself(client):
    futures = [
        client.submit_soon(["true"], hold=True, after=10**6 if number % 1000 == 7 else ())
        for number in range(2500)
    ]
    refused = [number for number, future in enumerate(futures) if future.exception(PATIENCE)]
    assert refused == [7, 1007, 2007]
    assert futures[7].exception().reason_code == "no_job"
    stored = [future.result().id for future in futures if not future.exception()]
    assert stored == list(range(1, 2498))


def test_streams_go_to_files_that_may_grow(running, client):
    code = "echo out $PILOT_ATTEMPT; echo err >&2; [ $PILOT_ATTEMPT = 2 ]"
    job = client.submit(["sh", "-c", code], stdout="o", stderr="e", append=True, retries=1)
    assert job.result().succeeded
    assert [lines_of(running.home / name) for name in "oe"] == [["out 1", "out 2"], ["err"] * 2]


def test_a_stream_that_has_gone_to_a_file_does_not_pass_for_empty(running, client):
    result = client.submit(["sh", "-c", "echo out; echo err >&2"], stdout="o").result()
    assert (result.stdout_path, result.stderr_path) == (str(running.home / "o"), None)
    assert result.stderr == b"err\n"
    with pytest.raises(PilotError, match=result.stdout_path):
        _ = result.stdout


def test_a_signal_comes_before_the_time_is_up(client):
    code = "trap 'echo saved; exit' USR1; while :; do sleep 0.02; done"
    result = client.submit(["sh", "-c", code], time=600, signal="USR1@9m59s").result()
    assert (result.state, result.stdout) == ("failed", b"saved\n")


def test_the_command_lines_checks_apply(running, client):
    with pytest.raises(PilotError, match="every task would overwrite log"):
        client.submit(["true"], array="1-2", stdout="log")
    script(running.home / "job", "#PBS -J 1-3\nsleep 99 &")
    with pytest.raises(PilotError, match="job, line 2: #PBS"):
        client.submit(["./job"])
    assert client.submit(["./job"], ignore_directives=True).result().leftovers == 1


def test_scripts_placeholders_and_limits_arrive_as_from_the_command_line(running, client):
    (running.home / "run09").mkdir()
    holder = client.submit(["sh", "-c", gate()])
    path = script(running.home / "job", 'echo "$SEED ${PWD##*/} $(ulimit -n)"')
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (321, limits[1]))
    try:
        job = client.submit([path], array="09", cwd="run{/.}", env={"SEED": "{}"}, after=holder)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    script(path, "echo rewritten")
    (running.home / "go").touch()
    assert job.result().stdout == b"09 run09 321\n"


@pytest.mark.parametrize(
    ("command", "is_stored"),
    [
        *[("bash +x -euo pipefail job", True), ("python3 -E -Wignore -X utf8 job", True)],
        *[("perl -Mstrict -I . job", True), ("timeout -k 5 60 env -u A B=1 nice -10 ./job", True)],
        *[("sh -ec job", False), ("python3 -m job", False), ("perl -ne 1 job", False)],
        *[
            ("env -C / ./job", False),
            ("cat job", False),
            ("python3 -Im job", False),
            ("job", False),
        ],
    ],
)
def test_the_same_scripts_are_stored_as_by_the_command_line(running, client, command, is_stored):
    """The check of directives shows it, since that reads only what is stored."""
    script(running.home / "job", "#PBS -J 1-3")
    said = running("submit", "nohup", *command.split(), status=None).stderr
    assert ("#PBS" in said) == is_stored
    error = client.submit_soon(command.split()).exception()
    assert ("#PBS" in str(error)) == is_stored


def test_a_key_names_the_same_job_here_and_on_the_command_line(running, client):
    job = running.submit("--key", "k", "--array", "1-3", "--env", "B=1", "--env", "A=2", "true")
    assert client.submit(["true"], key="k", array=[1, 2, 3], env={"B": "1", "A": "2"}).id == job
    with pytest.raises(PilotError, match="another command"):
        client.submit(["false"], key="k")


@pytest.mark.parametrize("table", ["cases.csv", [{"t": "1,5", "n": "é"}, {"n": None, "t": 2}]])
def test_a_table_multiplies_with_parameters(running, client, table):
    (running.home / "cases.csv").write_text("Cases;\nt;n\n1,5;é\n2;\n", encoding="utf-8")
    job = client.submit(
        ["echo", "{t}", "{n}", "{a}{b}{c}"],
        table=running.home / table if isinstance(table, str) else table,
        params={"a": range(9, 0, -5), "b": ["1-2"], "c": "1-2"},
        keep_commas=True,
    )
    assert job.wait(PATIENCE)
    assert job.output().decode().splitlines() == [
        f"{row} {a}1-2{c}" for row in ("1,5 é", "2 ") for a in (9, 4) for c in (1, 2)
    ]


def test_a_bad_sweep_is_refused(running, client):
    (running.home / "cases.csv").write_text("t;n\n1,5;a\n")
    with pytest.raises(PilotError, match="row 2: t is 1,5"):
        client.submit(["true"], table=running.home / "cases.csv")
    with pytest.raises(PilotError, match=r"the nearest is \{seed}"):
        client.submit(["echo", "{sead}"], params={"seed": [1]})
    with pytest.raises(ValueError, match="row 2 has the columns"):
        client.submit(["true"], table=[{"a": 1}, {"b": 1}])
    with pytest.raises(TypeError, match="do not go with array"):
        client.submit(["true"], array="1-2", params={"a": [1]})
