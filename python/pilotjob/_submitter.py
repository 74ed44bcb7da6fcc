"""Sends a client's jobs, many in each request."""

import concurrent.futures
import contextlib
import functools
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, Generic, NamedTuple, TypeVar

from pilotjob._channel import Channel, refusal_in
from pilotjob._wire import Message, Request
from pilotjob.errors import PilotError

T = TypeVar("T")

MOST_UNSTORED_BYTES = 32 << 20
MOST_JOBS_IN_REQUEST = 1000
MOST_BYTES_IN_REQUEST = 8 << 20  # A larger job goes alone.


class _Unsent(NamedTuple):
    # The environment and the calling task, which the jobs of a request share.
    origin: tuple[bytes, dict[str, int] | None]
    submit: bytes
    future: "Future[Any]"

    @property
    def size(self) -> int:
        return len(self.origin[0]) + len(self.submit)


def _requests_of(unsent: list[_Unsent]) -> Iterator[list[_Unsent]]:
    jobs: list[_Unsent] = []
    size = 0
    for job in unsent:
        size += len(job.submit)
        is_full = len(jobs) == MOST_JOBS_IN_REQUEST or size > MOST_BYTES_IN_REQUEST
        if jobs and (is_full or job.origin != jobs[0].origin):
            yield jobs
            jobs, size = [], len(job.submit)
        jobs.append(job)
    if jobs:
        yield jobs


class Submitter(Generic[T]):
    """While a request is unanswered, a further job does not wake the channel. It could not be
    stored sooner, and so the threads take turns once for each commit, and not for each job."""

    def __init__(self, channel: Channel, make_result: Callable[[int], T]) -> None:
        """`make_result` is given the id of each job that has been stored."""
        self._channel = channel
        self._make_result = make_result
        self._unsent: list[_Unsent] = []
        self._unanswered = 0
        self._unstored: set[Future[T]] = set()
        self._unstored_bytes = 0
        # Unlike a condition, a bare lock is not left held by Ctrl-C.
        self._lock = threading.RLock()
        self._room = threading.Condition(self._lock)
        channel.on_turn = self._send_all

    def add(self, submit: Message, environment: bytes) -> "Future[T]":
        """Waits while too many bytes are on their way."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        job = _Unsent((environment, self._channel.caller()), submit.SerializeToString(), future)
        with self._lock:
            while self._unstored_bytes >= MOST_UNSTORED_BYTES:
                if self._channel.is_current_thread:
                    break
                self._room.wait()
            self._unstored_bytes += job.size
            # In this order, Ctrl-C leaves no future that is awaited and never sent.
            self._unsent.append(job)
            self._unstored.add(future)
        if self._channel.is_broken:  # Its thread may have ended, and sending fails them.
            self._send_all()
        elif not self._unanswered:
            self._channel.wake()
        return future

    def await_all(self) -> None:
        self._channel.wake()
        concurrent.futures.wait(self._unstored.copy())

    def _send_all(self) -> None:
        with self._lock:
            unsent, self._unsent = self._unsent, []
        for jobs in _requests_of(unsent):
            self._send(jobs)

    def _send(self, jobs: list[_Unsent]) -> None:
        environment, caller = jobs[0].origin
        many = {"environment": environment, "submits": [job.submit for job in jobs]}
        self._unanswered += 1
        self._channel.send(
            Request(caller=caller, submit_many=many), functools.partial(self._on_reply, jobs)
        )

    def _on_reply(self, jobs: list[_Unsent], reply: Message | PilotError) -> None:
        self._unanswered -= 1
        with self._lock:
            self._unstored_bytes -= sum(job.size for job in jobs)
            self._room.notify_all()
        for index, job in enumerate(jobs):
            with contextlib.suppress(SystemExit):  # A callback must not end the channel's thread.
                if isinstance(reply, PilotError):
                    job.future.set_exception(reply)
                else:
                    self._settle(job.future, reply.replies[index])
            self._unstored.discard(job.future)

    def _settle(self, future: "Future[T]", reply: Message) -> None:
        if reply.refusal:
            return future.set_exception(refusal_in(reply))
        for notice in reply.notices:
            logging.getLogger("pilotjob").warning("%s", notice.decode(errors="replace"))
        future.set_result(self._make_result(reply.created))
