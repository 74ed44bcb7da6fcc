"""The coordinator, as a peer that speaks the protocol by itself sees it."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import zmq

from harness import PATIENCE, until
from pilotjob._channel import _Candidate
from pilotjob._wire import Request, _classes

FromAgent, ToAgent, Report = (
    _classes[f"pilot.wire.{name}"] for name in ("FromAgent", "ToAgent", "Report")
)


def test_a_heartbeat_that_comes_before_the_greeting_costs_no_node_its_place(pilot):
    """ZeroMQ sends one so when it finds a restarted coordinator before the agent has noticed."""
    pilot("access", "door", "--listen", "127.0.0.1")
    keys = json.loads((pilot.home / "door").read_text())
    hello = {
        "version": 2,
        "supervisor": "s",
        "lease_seconds": 5,
        "info": {"name": b"n", "workers": [{}]},
    }
    with zmq.Context() as context:
        line = _Candidate(context, keys["endpoints"][0], keys)
        try:
            line.socket.rcvtimeo = PATIENCE * 1000
            for message in ({"sent_microseconds": 1}, {"hello": hello}):
                line.socket.send(FromAgent(protocol=1, **message).SerializeToString())
            answer = ToAgent.FromString(line.socket.recv())
            report = Report(sequence=1, goodbye=b"!").SerializeToString()
            line.socket.send(FromAgent(protocol=1, report=report).SerializeToString())
            line.socket.recv()
        finally:
            line.close()
    assert (answer.welcome, answer.refusal) == (1, b"")


@pytest.fixture
def read_only(pilot):
    """A pilot whose journal takes no writes."""
    if os.geteuid() != 0:
        pytest.skip("making a file immutable needs root")
    pilot.env["PILOT_DIR"] = pilot.home / "state"
    pilot("start", "--per-node", 1, "--wait")
    log = Path(pilot.env["PILOT_DIR"], "journal.db-wal")
    subprocess.run(["chattr", "+i", log], check=True)
    try:
        assert "nothing can be stored" in pilot.refusal("submit", "true")
        yield pilot
    finally:
        subprocess.run(["chattr", "-i", log], check=True)
    until(lambda: pilot("run", "true", status=None).returncode == 0)


def test_a_pilot_that_cannot_write_admits_a_client_while_another_keeps_it_busy(read_only):
    keys = json.loads((read_only.home / "state/connection.json").read_text())
    question = Request(protocol=1, id=1, nodes={}).SerializeToString()
    with zmq.Context() as context:
        line = _Candidate(context, keys["endpoints"][0], keys)
        try:
            line.socket.rcvtimeo = PATIENCE * 1000
            for _ in range(500):
                line.socket.send(question)
            line.socket.recv()
            newcomer = read_only.background("submit", "true")
            while newcomer.poll() is None:
                line.socket.send(question)
                line.socket.recv()
        finally:
            line.close()
    assert "nothing can be stored" in newcomer.stderr.read()
