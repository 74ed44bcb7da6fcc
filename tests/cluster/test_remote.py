"""From a desktop that can reach only the login host's ssh port, and shares no directory with it."""

import contextlib
import os
import signal
import sys
from pathlib import Path

import pytest

from harness import ROOT, Pilot, gate, is_alive, lines_of, script, until


class Far:
    """The desktop's user, and what they have on the cluster."""

    def __init__(self, cluster, there):
        self.pilot = cluster.login("tester", "desktop")
        self.there = there
        self.copies = cluster.directory / "cluster/home/tester/.cache/pilot"
        self.site = ["--site", "slurm", "--via", "tester@login", "--workdir", there.home]

    def processes(self):
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (entry / "exe").readlink().is_relative_to(self.copies):
                    found[int(entry.name)] = (entry / "cmdline").read_text().split("\0")[1]
        return found

    def relay(self):
        return next((pid for pid, role in self.processes().items() if role == "relay"), None)


@pytest.fixture
def far(cluster, user):
    instance = Far(cluster, user)
    yield instance
    cluster.control("heal", "desktop")
    Pilot.close(instance.pilot)
    until(lambda: not instance.processes())


def test_the_desktop_is_as_far_away_as_it_should_be(far):
    far.pilot.execute("ssh", "login", "true")
    far.pilot.execute("ssh", "node1", "true", status=255)
    far.pilot.execute("sinfo", status=1)
    far.there.execute("test", "-e", far.pilot.home, status=1)


def test_tasks_subjobs_and_files_reach_a_cluster_with_nothing_installed(far, probe):
    pilot = far.pilot
    pilot("start", *far.site, "--nodes", 2, "--per-node", 2, "--wait")
    code = "pwd; echo ${SECRET-unset} $GIVEN; env | grep -c desktop; true"
    out = pilot("run", "--env", "GIVEN=yes", "sh", "-c", code, env={"SECRET": "x"}).stdout
    assert out == f"{far.there.home}\nunset yes\n0\n"
    assert len(pilot("run", "-n", 4, probe("openmpi4")).stdout.splitlines()) == 4

    (pilot.home / "in").write_bytes(os.urandom(5_000_000))
    paths = ["--stage-in", "in", "--stage-out", "out{rank}"]
    pilot("run", "--ranks-per-node", 1, *paths, "sh", "-c", "cp in out$PILOT_RANK")
    assert {file.read_bytes() for file in pilot.home.glob("out[01]")} == {
        (pilot.home / "in").read_bytes()
    }

    for pid in far.processes():
        loaded = {line.split()[-1] for line in lines_of(Path(f"/proc/{pid}/maps"))}
        ours = [
            name
            for name in loaded
            if any(part in name for part in ("zmq", "pmix_mca", "libevent", "stdc++"))
        ]
        assert [name for name in ours if not Path(name).is_relative_to(far.copies)] == []


def test_a_task_there_starts_steps(far):
    far.pilot("start", *far.site, "--nodes", 2, "--per-node", 1, "--wait")
    for launcher in ("srun", "pilot mpiexec"):
        code = f"{launcher} printenv PILOT_NODE"
        assert (
            len(set(far.pilot("run", "-n", 2, "--launcher", "sh", "-c", code).stdout.split())) == 2
        )


def test_a_script_runs_there_as_submitted_unless_the_site_has_another_of_its_name(far):
    pilot = far.pilot
    pilot("start", *far.site, "--wait")
    for directive in ("", "#PILOT --name k", "#SBATCH -J k"):
        script(pilot.home / "k.sh", f"{directive}\necho new")
        assert pilot("run", "./k.sh").stdout == "new\n"
        script(far.there.home / "k.sh", f"{directive}\necho old")
        refused = pilot("run", "./k.sh", status=126)
        assert (refused.stdout, "k.sh differs" in refused.stderr) == ("", True)
        if not directive:
            assert pilot("run", far.there.home / "k.sh").stdout == "old\n"
        script(far.there.home / "k.sh", f"{directive}\necho new")
        assert pilot("run", "./k.sh").stdout == "new\n"
        (far.there.home / "k.sh").unlink()
    assert list(far.there.home.glob(".pilot-*")) == []


def test_sbatch_runs_its_script_there_and_the_record_names_the_file_there(far):
    far.pilot("start", *far.site, "--wait")
    far.pilot("slurm", "sbatch", "-W", "-o", "out", "--wrap", "echo $SLURM_SUBMIT_DIR")
    assert lines_of(far.there.home / "out") == [str(far.there.home)]
    [row] = far.pilot.rows("output", "last")
    assert row["stdout_path"] == str(far.there.home / "out")


def test_large_values_of_calls_go_there_and_back(far):
    far.pilot("start", *far.site, "--nodes", 2, "--per-node", 2, "--wait")
    code = """import os, pilotjob
data = os.urandom(3_000_000)
def reverse(given):
    return os.environ["PILOT_NODE"], given[::-1]
with pilotjob.Executor(ranks=4) as pool:
    results = pool.submit(reverse, data).result()
assert all(result == data[::-1] for _, result in results)
print(len({node for node, _ in results}))"""
    environment = {"PYTHONPATH": ROOT / "python"}
    assert far.pilot.execute(sys.executable, "-c", code, env=environment).stdout == "2\n"


def test_the_copy_is_made_once_and_again_when_it_is_damaged(far):
    far.pilot("run", *far.site, "true")
    assert "copying" not in far.pilot("run", *far.site, "true").stderr
    until(lambda: not far.processes())
    with next(far.copies.glob("*/lib/pilot/libfmt*")).open("ab") as library:
        library.write(b"x")
    assert "copying pilot" in far.pilot("run", *far.site, "true").stderr


@pytest.mark.parametrize(
    "fault", ["relay killed", "coordinator killed", "network cut", "another login host"]
)
def test_a_dropped_connection_comes_back_and_no_task_notices(far, cluster, fault):
    pilot = far.pilot
    # Once there is a file `moved`, the name leads to another host, as a round-robin alias may.
    script(
        pilot.home / "bin/ssh",
        f"[ -e {pilot.home}/moved ] && set -- -oHostName=node4 "
        '-oProxyCommand="/usr/bin/ssh -W %h:22 login" '
        '"$@"; exec /usr/bin/ssh "$@"',
    )
    pilot("start", *far.site, "--lease", "30s", "--wait")
    job = pilot.submit_sh(f"echo before; {gate()}; echo after")
    pilot.running()
    relay = far.relay()
    if fault == "relay killed":
        os.kill(relay, signal.SIGKILL)
    elif fault == "coordinator killed":
        os.kill(pilot.status()["coordinator"]["pid"], signal.SIGKILL)
    else:
        cluster.control("cut", "desktop")
        until(lambda: "no connection to" in (pilot.dir / "coordinator.log").read_text())
        if fault == "another login host":
            (pilot.home / "moved").touch()
        cluster.control("heal", "desktop")
    (far.there.home / "go").touch()
    pilot("wait", job)
    assert (pilot("output", job).stdout, pilot.task(job)["attempts"]) == ("before\nafter\n", 1)
    assert not is_alive(relay)


def test_one_login_serves_blocks_on_demand_and_a_restart(far, cluster):
    def logins():
        return (cluster.directory / "cluster/log/login.sshd.log").read_text().count("Accepted")

    before = logins()
    far.pilot("start", *far.site, "--max-blocks", 1)
    far.pilot("run", "true")
    far.pilot.kill_coordinator()
    far.pilot("resume")
    far.pilot("run", "true")
    assert logins() == before + 1


def test_a_machine_that_cannot_run_the_copy_is_named_with_the_remedy(far, cluster):
    script(
        far.pilot.home / "bin/tar",
        'rm bin/pilot; echo "#!/nonexistent/ld.so" >bin/pilot; chmod +x bin/pilot; '
        'exec /usr/bin/tar "$@"',
    )
    with far.pilot.binary.open("ab") as program:
        program.write(b"another build")
    message = far.pilot("start", *far.site, status=125).stderr
    assert "cannot run on tester@login" in message
    assert "remote_program" in message
    assert (
        far.pilot("run", *far.site, "--remote-program", cluster.binary, "echo", "hi").stdout
        == "hi\n"
    )


def test_doctor_checks_the_far_end(far):
    findings = far.pilot.rows("doctor", *far.site, "--submit")
    assert [finding["check"] for finding in findings if finding["ok"]] == [
        *("site", "directory", "login", "commands", "scheduler", "request", "nodes", "subjob")
    ]
