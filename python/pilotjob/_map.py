"""Executor.map()."""

import collections
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pilotjob._call import Call


def on_chunks(function: Callable[..., Any]) -> Callable[..., list[Any]]:
    # A local function is pickled by value, so that nodes need not have this package.
    def apply(*chunk: tuple[Any, ...]) -> list[Any]:
        return [function(*args) for args in chunk]

    apply.__name__ = str(getattr(function, "__name__", "call"))
    return apply


def chunks_of(items: Iterator[Any], size: int) -> Iterator[tuple[Any, ...]]:
    while chunk := tuple(itertools.islice(items, size)):
        yield chunk


def flatten(chunks: Iterable[list[Any]]) -> Iterator[Any]:
    """Keeps no reference to an item that it has yielded."""
    for chunk in chunks:
        chunk.reverse()
        while chunk:
            yield chunk.pop()


def results_of(
    calls: Iterator[Call[Any]], timeout: float | None, buffersize: int | None
) -> Iterator[Any]:
    """Taking an item of `calls` submits it. This takes `buffersize` of them at once, or all."""
    deadline = None if timeout is None else time.monotonic() + timeout
    pending: collections.deque[Call[Any]] = collections.deque()

    def kill_all() -> None:
        # The last go first, so that none starts on a worker that the first have left.
        for call in reversed(pending):
            call.kill()

    def take_first() -> Any:
        call = pending[0]
        answers = call.result(None if deadline is None else deadline - time.monotonic())
        pending.popleft()
        return call.value_in(answers)

    def in_order() -> Iterator[Any]:
        try:
            while pending:
                if buffersize:
                    pending.extend(itertools.islice(calls, 1))
                yield take_first()
        except KeyboardInterrupt:
            kill_all()
            raise
        finally:
            for call in reversed(pending):
                call.cancel()

    try:
        pending.extend(itertools.islice(calls, buffersize))
    except KeyboardInterrupt:
        kill_all()
        raise
    return in_order()
