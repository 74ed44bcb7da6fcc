"""The connection to a coordinator: see docs/protocol.md."""

import collections
import contextlib
import itertools
import json
import logging
import math
import os
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import zmq

from pilotjob._place import Place
from pilotjob._wire import Message, Reply, version_of
from pilotjob.errors import PilotError

FRAME_BYTES = 256 * 1024
MAX_MESSAGE_BYTES = 768 * 1024 * 1024
CONNECT_TIMEOUT = 10.0
REDIAL_INTERVAL = 2.0
TIMEOUT_AFTER_INTERRUPT = 2.0

# pyzmq's flags are enums, which are slow to pass.
_SEND_MORE, _DONT_WAIT = int(zmq.SNDMORE), int(zmq.DONTWAIT)

OnReply = Callable[[Message | PilotError], None]


def refusal_in(reply: Message) -> PilotError:
    return PilotError(reply.refusal.decode(errors="replace"), reply.refusal_code)


class _Candidate:
    """One of the coordinator's addresses. A single socket would spread messages over all."""

    def __init__(self, context: "zmq.Context[Any]", endpoint: str, keys: dict[str, Any]) -> None:
        self.socket = context.socket(zmq.DEALER)
        secret = keys["secret_key"].encode()
        self.socket.curve_serverkey = keys["server_key"].encode()
        self.socket.curve_publickey = zmq.curve_public(secret)
        self.socket.curve_secretkey = secret
        self.socket.linger = self.socket.sndhwm = 0
        self.socket.ipv6 = "[" in endpoint
        self.socket.tcp_keepalive = 1
        self.socket.tcp_keepalive_idle = self.socket.tcp_keepalive_intvl = 10
        self.monitor = self.socket.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        )
        self.socket.connect(endpoint)

    def has_connected(self) -> bool:
        """Reads the monitor's next event, and returns whether it is a completed handshake."""
        return (
            int.from_bytes(self.monitor.recv_multipart()[0][:2], "little")
            == zmq.EVENT_HANDSHAKE_SUCCEEDED
        )

    def send(self, data: memoryview) -> None:
        while len(data) > FRAME_BYTES:
            self.socket.send(data[:FRAME_BYTES], _SEND_MORE)
            data = data[FRAME_BYTES:]
        self.socket.send(data)

    def receive(self) -> bytes:
        """Returns the next message, which must have arrived."""
        frames = [self.socket.recv(_DONT_WAIT, copy=False)]
        while frames[-1].more:
            frames.append(self.socket.recv(copy=False))
        return b"".join(frames)

    def close(self) -> None:
        self.socket.disable_monitor()
        self.monitor.close()
        self.socket.close()


class Channel:
    """Many requests at once, from any thread. Those that a broken connection has left unanswered
    are sent again, for as long as the nodes would wait. Replies are handled on its own thread."""

    def __init__(self, place: Place) -> None:
        place.check()
        self._place = place
        # This is called on the channel's thread, each time that it wakes.
        self.on_turn: Callable[[], None] = lambda: None
        self._context: zmq.Context[Any] = zmq.Context()
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._failure: PilotError | None = None
        self._unsent: collections.deque[tuple[Message, OnReply]] = collections.deque()
        self._unanswered: dict[int, tuple[Message, OnReply]] = {}
        self._later: list[tuple[float, Message, OnReply]] = []
        self._lease = CONNECT_TIMEOUT
        self._ends_at = math.inf
        self.connections = 0
        self._troubles: set[bytes] = set()
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_writer.setblocking(False)
        self._is_woken = False
        self.is_in_task = place.runs_this_task()
        self._thread = threading.Thread(target=self._run, name="pilotjob", daemon=True)
        self._thread.start()

    @property
    def is_broken(self) -> bool:
        return self._failure is not None

    @property
    def is_current_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def caller(self) -> dict[str, int] | None:
        """Returns the task that is submitting, which in a warm interpreter changes each call."""
        if not self.is_in_task:
            return None
        job, task = (int(os.environ.get(name, 0)) for name in ("PILOT_JOB", "PILOT_TASK"))
        return {"job": job, "task": task}

    def send(self, request: Message, on_reply: OnReply = lambda reply: None) -> None:
        with self._lock:
            failure = self._failure
            if failure is None:
                self._unsent.append((request, on_reply))
        if failure is not None:
            on_reply(failure)
        elif not self.is_current_thread:
            self.wake()

    def call(self, request: Message) -> Message:
        return self.ask(request).result()

    def ask(self, request: Message) -> Future[Message]:
        answer: Future[Message] = Future()
        self.send(
            request,
            lambda reply: (
                answer.set_exception if isinstance(reply, PilotError) else answer.set_result
            )(reply),
        )
        return answer

    def wake(self) -> None:
        """Makes the channel's thread take another turn."""
        if not self._is_woken:
            self._is_woken = True
            with contextlib.suppress(OSError):
                self._wakeup_writer.send(b"!")

    def close(self) -> None:
        with self._lock:
            self._failure = self._failure or PilotError("the connection has been closed")
        self._is_woken = False
        self.wake()
        if not self.is_current_thread:
            self._thread.join()

    def shorten_timeout(self) -> None:
        """The user has pressed Ctrl-C, so whatever is not answered soon fails."""
        self._ends_at = min(self._ends_at, time.monotonic() + TIMEOUT_AFTER_INTERRUPT)
        self.wake()

    def _goes_on(self) -> bool:
        if time.monotonic() > self._ends_at:
            raise PilotError("interrupted, and the coordinator has not answered")
        return self._failure is None

    def _run(self) -> None:
        try:
            while candidate := self._connect():
                with contextlib.closing(candidate):
                    self.connections += 1
                    self._converse(candidate)
        except Exception as error:
            with self._lock:
                self._failure = error if isinstance(error, PilotError) else PilotError(repr(error))
        assert self._failure is not None
        for *_, on_reply in [*self._unanswered.values(), *self._later, *self._unsent]:
            on_reply(self._failure)
        self.on_turn()
        self._context.destroy()
        self._wakeup_reader.close()
        self._wakeup_writer.close()

    def _connect(self) -> _Candidate | None:
        deadline = time.monotonic() + self._lease
        while self._goes_on():
            is_out_of_sight = self.connections > 0 and not self._place.file.exists()
            if is_out_of_sight and time.monotonic() < deadline:
                time.sleep(0.1)
                continue
            self._place.check()
            try:
                keys = json.loads(self._place.file.read_text())
            except (OSError, ValueError) as error:
                raise PilotError(
                    f"cannot read {self._place.file}: {type(error).__name__}"
                ) from None
            if keys.get("directory"):
                raise PilotError(
                    f"{self._place.file} is for workers; "
                    "`pilot access --client` writes one for a client"
                )
            if time.monotonic() > deadline:
                raise PilotError(
                    f"cannot reach the coordinator at {', '.join(keys['endpoints'])}; "
                    "`pilot resume` starts it again",
                    "unreachable",
                )
            if candidate := self._dial(keys):
                return candidate
        return None

    def _dial(self, keys: dict[str, Any]) -> _Candidate | None:
        endpoints = keys["endpoints"][:1] if self._place.is_served_here() else keys["endpoints"]
        candidates = [_Candidate(self._context, endpoint, keys) for endpoint in endpoints]
        chosen = None
        deadline = time.monotonic() + REDIAL_INTERVAL
        while chosen is None and self._failure is None and time.monotonic() < deadline:
            ready = zmq.select([candidate.monitor for candidate in candidates], [], [], 0.1)[0]
            chosen = next(
                (
                    candidate
                    for candidate in candidates
                    if candidate.monitor in ready and candidate.has_connected()
                ),
                None,
            )
        for candidate in candidates:
            if candidate is not chosen:
                candidate.close()
        return chosen

    def _converse(self, candidate: _Candidate) -> None:
        poller = zmq.Poller()
        for source in (candidate.socket, candidate.monitor, self._wakeup_reader.fileno()):
            poller.register(source, zmq.POLLIN)
        # Events come last, so that no job's event arrives before its id.
        for request, _ in sorted(
            self._unanswered.values(), key=lambda each: bool(each[0].HasField("events"))
        ):
            self._transmit(candidate, request)
        while self._goes_on():
            self.on_turn()
            while self._later and self._later[0][0] <= time.monotonic():
                self._unsent.append(self._later.pop(0)[1:])
            while self._unsent:
                self._send_first(candidate)
            ready = dict(poller.poll(500 if self._later or self._ends_at < math.inf else None))
            if self._wakeup_reader.fileno() in ready:
                self._wakeup_reader.recv(4096)
                self._is_woken = False
            if candidate.socket in ready:
                self._receive(candidate.receive())
            elif candidate.monitor in ready and not candidate.has_connected():
                return

    def _send_first(self, candidate: _Candidate) -> None:
        request, on_reply = self._unsent.popleft()
        request.protocol, request.id = version_of(request), next(self._ids)
        self._unanswered[request.id] = (request, on_reply)
        self._transmit(candidate, request)

    def _transmit(self, candidate: _Candidate, request: Message) -> None:
        data = memoryview(request.SerializeToString())
        if len(data) > MAX_MESSAGE_BYTES:
            return self._unanswered.pop(request.id)[1](
                PilotError("the request is larger than the limit of 768 MiB")
            )
        candidate.send(data)

    def _receive(self, data: bytes) -> None:
        reply = Reply.FromString(data)
        if reply.id == 0 and reply.refusal:
            raise refusal_in(reply)
        if reply.trouble and reply.trouble not in self._troubles:
            self._troubles.add(reply.trouble)
            logging.getLogger("pilotjob").warning("%s", reply.trouble.decode(errors="replace"))
        if reply.id not in self._unanswered:
            return
        request, on_reply = self._unanswered.pop(reply.id)
        self._lease = max(CONNECT_TIMEOUT, reply.lease_seconds)
        if reply.refusal:
            on_reply(refusal_in(reply))
        elif reply.trouble and request.patience_milliseconds and not reply.events:
            self._later.append((time.monotonic() + 0.5, request, on_reply))  # it has not waited
        else:
            on_reply(reply)
