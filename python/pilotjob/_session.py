"""The life of an executor's calls and of its private pilot, which may outlast the executor."""

import contextlib
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from pilotjob._backlog import Backlog
from pilotjob._call import Call, Pattern
from pilotjob._calls import Calls
from pilotjob._exit import at_exit, was_interrupted
from pilotjob._functions import PackedFunction
from pilotjob._packing import LEAST_VALUE_BYTES
from pilotjob._place import PrivatePilot
from pilotjob._values import Stored

T = TypeVar("T")

_PLAIN_TYPES = frozenset({int, float, str, bool, type(None)})


class Session:
    """Takes calls until it is closed. Closing waits for them, and then ends the private pilot."""

    def __init__(self, calls: Calls, private: PrivatePilot | None) -> None:
        self.calls = calls
        self._private = private
        self._lock = threading.Lock()
        self._is_closing = False
        self._closed = threading.Event()
        self._cancel_at_exit = at_exit(self._close_at_exit)

    def submit(
        self,
        pattern: Pattern,
        function: Callable[..., T] | PackedFunction,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        backlog: Backlog | None,
    ) -> Call[T]:
        if self.calls.settler.failed_initializer is not None:
            raise self.calls.settler.broken()
        self._check_is_open()  # Packing may store values.
        call: Call[T] = Call(self.calls, pattern, backlog)
        is_plain = not kwargs and _PLAIN_TYPES.issuperset(map(type, args))
        try:
            arguments = pickle.dumps((args, kwargs)) if is_plain else b""
            if not 0 < len(arguments) < LEAST_VALUE_BYTES:
                arguments, call.values = self.calls.pack((args, kwargs), backlog)
            call.function = (
                function
                if type(function) is PackedFunction
                else self.calls.functions.pack(function)
            )
            if call.function.values:
                call.values = [*call.values, *call.function.values]
        except Exception as error:
            call.set_exception(error)
            return call
        call.arguments = arguments if backlog is None else backlog.keep(arguments)
        with self._lock:
            self._check_is_open()
            self.calls.add(call)
        return call

    def submit_each(
        self, pattern: Pattern, function: Callable[..., Any], items: Iterable[tuple[Any, ...]]
    ) -> Iterator[Call[Any]]:
        """Submits a call of a map() as each is taken. They share one pickle of the function."""
        self._check_is_open()
        backlog = Backlog()
        shared: Callable[..., Any] | PackedFunction = function
        with contextlib.suppress(Exception):  # Each call then fails with that.
            shared = self.calls.functions.pack(function)
        for args in items:
            yield self.submit(pattern, shared, args, {}, backlog)

    def put(self, value: T) -> Stored[T]:
        self._check_is_open()
        return self.calls.values.put(value)

    def close_soon(self) -> None:
        if self._begin_closing():
            try:
                threading.Thread(target=self._close, name="pilotjob-shutdown", daemon=True).start()
            except RuntimeError:  # The program is ending, and can start no thread.
                self._close()

    def await_closing(self) -> None:
        try:
            with self.calls.lending():
                self._closed.wait()
        except KeyboardInterrupt:
            self.calls.abandon()
            self._closed.wait()
            raise

    def _check_is_open(self) -> None:
        if self._is_closing:
            raise RuntimeError("cannot schedule new futures after shutdown")

    def _close_at_exit(self) -> None:
        """This runs at exit, when no thread can be started any more."""
        if was_interrupted():
            self.calls.abandon()
        if self._begin_closing():
            with self.calls.lending():
                self._close()
        self.await_closing()

    def _begin_closing(self) -> bool:
        with self._lock:
            was_closing, self._is_closing = self._is_closing, True
        return not was_closing

    def _close(self) -> None:
        with contextlib.ExitStack() as finally_:
            finally_.callback(self._closed.set)
            finally_.callback(self._cancel_at_exit)
            if self._private is not None:
                finally_.callback(self._private.close)
            self.calls.close()
