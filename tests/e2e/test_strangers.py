"""Whoever has no key gets nothing, and harms nothing. All on loopback."""

import contextlib
import random
import socket
import struct

from harness import PATIENCE

# ZMTP 3.1's greeting, for a CURVE client.
GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x01" + b"CURVE".ljust(20, b"\0") + bytes(32)


def talk(pilot, payload):
    """Returns what the coordinator says before it hangs up."""
    port = int(pilot.status()["coordinator"]["endpoint"].rpartition(":")[2])
    heard = b""
    with (
        socket.create_connection(("127.0.0.1", port), PATIENCE) as peer,
        contextlib.suppress(ConnectionError),
    ):
        peer.sendall(payload)
        while piece := peer.recv(4096):
            heard += piece
    return heard


def test_noise_and_oversized_frames_are_hung_up_on(started):
    pid = started.status()["coordinator"]["pid"]
    noise = random.Random(3)
    payloads = [noise.randbytes(100_000) for _ in range(10)]
    payloads += [GREETING + b"\x04\xc8" + noise.randbytes(200) for _ in range(10)]
    payloads += [
        GREETING + b"\x06" + struct.pack(">Q", size) for size in (1 << 20, 1 << 29, 1 << 62)
    ]
    payloads += [GREETING.replace(b"CURVE", b"NULL\0")]
    for payload in payloads:
        assert len(talk(started, payload)) <= len(GREETING)
    started("run", "true")
    assert started.status()["coordinator"]["pid"] == pid


def test_limits_are_refused_by_name(started):
    assert "limit of 128000 bytes" in started.refusal("submit", "--file", "-", input="x" * 200_000)
    assert "limit of 64M" in started.refusal("submit", "--stdin", "true", input="x" * (65 << 20))
    assert started("run", "--stdin", "wc", "-c", input="x" * (64 << 20)).stdout == f"{64 << 20}\n"
