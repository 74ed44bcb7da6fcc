import signal

from harness import PATIENCE, gate, until


def join(pilot):
    return pilot.background("worker", "--connect", "door", "--per-node", 1)


def test_workers_come_and_go_and_the_tasks_wait_for_them(pilot):
    pilot("access", "door", "--listen", "lo")
    job = pilot.submit_sh(f"{gate()}; echo $PILOT_DIR")
    assert "pilot worker" in pilot("why", job).stdout
    first = join(pilot)
    pilot.running()
    first.send_signal(signal.SIGTERM)
    assert first.wait(PATIENCE) == 0
    until(lambda: pilot.status()["blocks"][0]["state"] == "queued")

    (pilot.home / "go").touch()
    second = join(pilot)
    pilot("stop", "--drain")
    assert second.wait(PATIENCE) == 0
    assert pilot("output", job).stdout == f"{pilot.dir}\n"


def test_two_on_one_host_are_two_nodes_that_outlive_the_coordinator(pilot):
    pilot("access", "door", "--listen", "lo")
    join(pilot)
    join(pilot)
    until(lambda: len({row["node"] for row in pilot.rows("workers")}) == 2)
    pilot.kill_coordinator()
    pilot("resume")
    assert pilot("run", "-n", 2, "pilot", "probe").stdout == "2\n2\n"


def test_neither_file_does_the_others_job(pilot):
    pilot("access", "door", "--listen", "lo")
    pilot("access", "--client", "client")
    assert "is for a client" in pilot.refusal("worker", "--connect", "client")
    assert "is for workers" in pilot.refusal("submit", "--connect", "door", "true")
