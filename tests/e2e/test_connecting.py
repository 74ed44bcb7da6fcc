"""Keys, and addresses that lead nowhere. All on loopback."""

import json
import socket

import pytest

from harness import REFUSED, gate, until


@pytest.fixture
def silent_endpoint():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"tcp://127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def closed_endpoint():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{unheard.getsockname()[1]}"


def start_with_endpoints(pilot, change):
    pilot("start", "--lease", "5s", "--setup", gate())
    path = pilot.dir / "blocks/1/connection.json"
    connection = json.loads(path.read_text())
    path.write_text(json.dumps(connection | {"endpoints": change(connection["endpoints"])}))
    (pilot.home / "go").touch()


def test_an_agent_finds_the_one_address_that_works(pilot, silent_endpoint, closed_endpoint):
    start_with_endpoints(pilot, lambda true: [closed_endpoint, silent_endpoint, *true])
    pilot("run", "true")


def test_an_agent_without_a_route_lists_what_it_tried(pilot, silent_endpoint, closed_endpoint):
    start_with_endpoints(pilot, lambda _: [closed_endpoint, silent_endpoint])
    until(lambda: pilot.status()["blocks"][0]["state"] == "failed")
    reason = pilot.status()["blocks"][0]["reason"]
    assert f"{closed_endpoint} (refused" in reason
    assert f"{silent_endpoint} (accepts, but does not answer)" in reason


def test_neither_a_strangers_key_nor_a_blocks_can_submit(started):
    connection = json.loads((started.dir / "connection.json").read_text())
    stranger = started.home / "stranger.json"
    stranger.write_text(json.dumps(connection | {"secret_key": "0" * 5 + "a" * 35}))
    attempts = [
        started.background("submit", "--connect", file, "true")
        for file in (stranger, started.dir / "blocks/1/connection.json")
    ]
    assert [attempt.wait() for attempt in attempts] == [REFUSED, REFUSED]
    assert "does not accept our key" in attempts[0].stderr.read()
    assert started.status()["jobs"] == []
