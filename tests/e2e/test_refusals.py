"""Bad input gets one message that names the cause, and starts nothing."""

import pytest

from harness import script


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("strat", "did you mean 'start'"),
        ("start --per-nod 2", "did you mean --per-node"),
        ("start --per-node 0", "--per-node: '0' is not a whole number from 1"),
        ("start --per-node", "--per-node needs a value"),
        ("start --walltime 01:00", "'01:00'"),
        ("start --walltime 0", "'0'"),
        ("start --walltime 1:xx:00", "'1:xx:00'"),
        ("start --queue debug", "(--queue) cannot be had"),
        ("start --nodes 2", "(--nodes) cannot be had"),
        ("start --site abel", "no site named 'abel'"),
        ("start --scheduler slurm --here", "not inside one"),
        ("start --site slurm --scheduler-arg=--nodes=9", "it is set by nodes"),
        ("start --listen 192.0.2.77", "no interface, address or name of this host"),
        ("start --dir /etc/passwd", "not a directory"),
        ("run", "nothing to run"),
        ("run --array 5-1 true", "runs backwards"),
        ("run --array 1-99999999999 true", "at most"),
        ("run --array 1-2 --file x", "only one of"),
        ("run --file missing", "cannot read missing"),
        ("run --file /dev/null", "no commands"),
        ("run --file /bin/sh", "not text"),
        ("run --env A true", "NAME=VALUE"),
        ("run --array 1-2 --stdout out true", "every task would overwrite out"),
        ("run --array 1-2 --stderr {job}.log true", "every task would overwrite"),
        ("run --each-line /etc/passwd env bash -o pipefail -ec echo{}", '"$PILOT_LINE"'),
        ("run --stderr /dev/stdout true", "a stream of the worker"),
        ("run --launcher true", "give -n"),
        ("mpiexec true", "how many ranks"),
        ("mpiexec -n 1 a : b", "b has none"),
        ("start --here", "not inside one"),
        ("start --site /dev/null", "does not say who hands out the nodes"),
        ("stat", "did you mean 'status'"),
        ("signal NOPE 1", "not a signal"),
        ("submit true", "no pilot in"),
        ("tasks seven", "not a selector"),
        ("wait", "SELECTOR is required"),
        ("stop --drain --keep", "only one of"),
    ],
)
def test_refused_before_anything_starts(pilot, arguments, cause):
    assert cause in pilot.refusal(*arguments.split())
    assert list(pilot.home.iterdir()) == []


def test_equal_lines_may_not_share_a_file(pilot):
    assert "overwrite a.log" in pilot.refusal(
        "run", "--each-line", "-", "--stdout", "{}.log", "true", input="a\nb\n./a"
    )


def test_selectors_that_name_nothing(started):
    assert "none has been submitted" in started.refusal("tasks", "last")
    started.submit("true")
    assert "no job 2" in started.refusal("wait", 1, 2)
    assert "no task 9" in started.refusal("cancel", "1.9")


def test_a_directory_that_others_can_write_to(pilot):
    script(pilot.home / "open/file", "").parent.chmod(0o777)
    assert "chmod go-w" in pilot.refusal("start", "--dir", "open")


def test_a_directory_whose_files_would_be_overwritten(pilot):
    (pilot.home / "output").mkdir()
    assert "output is not a pilot's" in pilot.refusal("start", "--dir", ".")


def test_a_node_list_that_cannot_be_read_is_never_one_node(pilot):
    inside = {"SLURM_JOB_ID": 7, "SLURM_JOB_NODELIST": "node[1-"}
    assert "node[1-" in pilot.refusal("run", "true", env=inside)


def test_a_typo_in_a_site_file(pilot):
    (pilot.home / "abe.toml").write_text('scheduler = "slurm"\n\n[request]\nqeue = "debug"\n')
    assert "abe.toml, line 4: unknown key 'qeue'; did you mean 'queue'?" in pilot.refusal(
        "start", "--site", "abe.toml"
    )


def test_a_missing_scheduler_leaves_nothing_running(pilot):
    message = pilot.refusal(
        "start", "--site", "slurm", "--listen", "lo", env={"PATH": "/nonexistent"}
    )
    assert "sbatch: not found" in message
    assert pilot.processes() == []


def test_sites_are_found_by_name(pilot):
    for directory, nodes in [("first", 2), (".config/pilot/sites", 3)]:
        (pilot.home / directory).mkdir(parents=True)
        (pilot.home / directory / "abe.toml").write_text(
            f'scheduler = "slurm"\nrequest.nodes = {nodes}'
        )
    listed = {site["name"]: site["scheduler"] for site in pilot.rows("sites", "list")}
    assert listed.items() >= {"abe": "slurm", "local": "local", "flux": "flux"}.items()
    assert pilot.rows("sites", "show", "abe")[0]["request"] == {"nodes": 3}
    assert "--nodes=5" in pilot.rows("start", "--dry-run", "--site", "abe", "--nodes", 5)[0]["argv"]
    pilot.env["PILOT_SITE_PATH"] = pilot.home / "first"
    assert "--nodes=2" in pilot.rows("start", "--dry-run", "--site", "abe")[0]["argv"]
