"""The coordinator, as an agent sees it."""

import json

import zmq

from harness import PATIENCE
from pilotjob._channel import _Candidate
from pilotjob._wire import _classes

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
