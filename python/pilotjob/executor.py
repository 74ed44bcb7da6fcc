"""Functions, in interpreters that the workers keep."""

import concurrent.futures
import json
import operator
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from multiprocessing.context import BaseContext
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from pilotjob._call import Call, Pattern
from pilotjob._calls import Calls
from pilotjob._capacity import capacity_for
from pilotjob._exit import when_collected
from pilotjob._functions import SetUp
from pilotjob._inherited import own_environment
from pilotjob._map import chunks_of, flatten, on_chunks, results_of
from pilotjob._options import TaskOptions, describe, encode, pack
from pilotjob._pickling import dumps
from pilotjob._place import PathLike, Place, PrivatePilot, may_be_in_allocation
from pilotjob._session import Session
from pilotjob._settings import own_settings
from pilotjob._sharing import WithSharedFiles
from pilotjob._values import Stored
from pilotjob._wire import JobSpec, Request

if TYPE_CHECKING:
    from typing_extensions import Unpack

P = ParamSpec("P")
T = TypeVar("T")

# The rest of an interpreter is in the file that the first call names.
_STARTER = """import os, pickle, zlib
requests = os.fdopen(os.dup(0), "rb")
with open(requests.peek().split()[2], "rb") as file: source = pickle.load(file)
exec(zlib.decompress(source)); serve(requests)"""


def _pickle_initializer(initializer: Callable[..., object] | None, args: Iterable[Any]) -> bytes:
    if initializer is None:
        return b""
    if not callable(initializer):
        raise TypeError("initializer must be a callable")
    return dumps(WithSharedFiles((initializer, tuple(args))))


class Pool(concurrent.futures.Executor):
    """What an executor shares with its views, whose calls have other options."""

    def __init__(self, session: Session, pattern: Pattern, limit: int | None) -> None:
        self._session = session
        self._pattern = pattern
        self._limit = limit

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Call[T]:
        return self._session.submit(self._pattern, fn, args, kwargs, None)

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """Reads all its input at once, or stays `buffersize` calls ahead of the results taken.
        An interrupt while it waits ends its calls."""
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        if buffersize is not None and buffersize < 1:
            raise ValueError("buffersize must be None or > 0")
        # Ranks and time limits belong to single calls.
        is_chunked = chunksize > 1 and not (
            self._pattern.has_ranks or self._pattern.submit.spec.time_limit_seconds
        )
        function = on_chunks(fn) if is_chunked else fn
        items: Iterator[tuple[Any, ...]] = zip(*iterables, strict=False)
        calls = self._session.submit_each(
            self._pattern, function, chunks_of(items, chunksize) if is_chunked else items
        )
        results = results_of(calls, timeout, buffersize)
        return flatten(results) if is_chunked else results

    def put(self, value: T) -> Stored[T]:
        """Stores the value as it is now, for any number of calls. Each that is given the returned
        handle gets a copy of its own, and the value is not pickled or compared again."""
        return self._session.put(value)

    def kill(self, future: Future[Any]) -> None:
        """Cancels a call that waits. One that runs is ended, and then raises CallFailed."""
        if not isinstance(future, Call) or future.calls is not self._session.calls:
            raise ValueError("the future is not one of this executor's")
        future.kill()

    @property
    def workers(self) -> int:
        """How many of these calls can run at once, on the nodes that are up just now."""
        capacity = capacity_for(self._pattern.submit.spec, self._session.calls.channel)
        return min(capacity, self._limit or capacity)


class Executor(Pool):
    """Runs functions on the workers of a pilot, in place of a ProcessPoolExecutor.

    It uses the pilot that the command line would, or that of `directory`, which may also be the
    first argument. Where none is started, or given `pilot`, the options of `pilot start`, it has a
    private one that ends with it. `python` is the interpreter on the nodes. The other options apply
    to every call.
    """

    def __init__(
        self,
        max_workers: int | PathLike | None = None,
        mp_context: BaseContext | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        *,
        max_tasks_per_child: int | None = None,
        directory: PathLike | None = None,
        connect: PathLike | None = None,
        pilot: Mapping[str, object] | None = None,
        python: PathLike = sys.executable,
        **options: "Unpack[TaskOptions]",
    ) -> None:
        if isinstance(max_workers, str | os.PathLike):
            if directory is not None:
                raise TypeError("the directory is given twice")
            directory, max_workers = max_workers, None
        if max_workers is not None and operator.index(max_workers) <= 0:
            raise ValueError("max_workers must be greater than 0")
        if max_tasks_per_child is not None and operator.index(max_tasks_per_child) <= 0:
            raise ValueError("max_tasks_per_child must be greater than 0")
        if mp_context is not None and mp_context.get_start_method() == "fork":
            raise ValueError("interpreters start afresh, as with 'spawn', and cannot be forked")
        set_up = self._set_up(_pickle_initializer(initializer, initargs))
        self._python = python
        self._options = options
        self._greeting = json.dumps(
            {
                "version": "{}.{}".format(*sys.version_info),
                "path": [os.path.abspath(folder) for folder in sys.path],
                "most_calls": max_tasks_per_child and operator.index(max_tasks_per_child),
            }
        )
        pattern = self._pattern_for(options)
        place = Place(directory, connect)
        is_limit_its_size = False
        if pilot is None and directory is None and not place.is_started():
            is_one_worker_each = not options.keys() & {"cores", "ranks", "ranks_per_node"}
            is_limit_its_size = is_one_worker_each and not may_be_in_allocation()
            pilot = {"wait": True, "per_node": max_workers if is_limit_its_size else None}
        private = None if pilot is None else PrivatePilot(pilot)
        calls = Calls(
            place if private is None else Place(private.directory),
            own_environment(),
            set_up,
            # Holding calls back costs each a round trip, so it is done only where it is needed.
            limit=None if is_limit_its_size else max_workers,
        )
        super().__init__(Session(calls, private), pattern, max_workers)
        when_collected(self, self._session.close_soon)

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is KeyboardInterrupt:
            self._session.calls.abandon()
        self.shutdown()

    def options(self, **options: "Unpack[TaskOptions]") -> Pool:
        """Returns a view of this executor whose calls have other options."""
        merged = self._options | options
        merged["env"] = {**self._options.get("env", {}), **options.get("env", {})}
        merged["resources"] = {**self._options.get("resources", {}), **options.get("resources", {})}
        pattern = self._pattern_for(merged)
        if "cwd" not in options:  # The program may have changed its directory meanwhile.
            pattern.submit.spec.directory = self._pattern.submit.spec.directory
        return _View(self, pattern)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._session.close_soon()
        if cancel_futures:
            self._session.calls.cancel_all()
        if wait:
            self._session.await_closing()

    def terminate_workers(self) -> None:
        """Kills every call, and shuts down without waiting. The pilot's workers go on."""
        self.shutdown(wait=False, cancel_futures=True)
        self._session.calls.kill_all()

    kill_workers = terminate_workers

    @property
    def _max_workers(self) -> int:
        """Dask reads this to decide how many calls to keep under way."""
        if self._limit is not None:
            return self._limit
        reply = self._session.calls.channel.call(Request(blocks={}))
        workers: int = sum(block.workers for block in reply.blocks)
        return 4096 if reply.pools or workers == 0 else 4 * workers

    def _set_up(self, initializer: bytes) -> SetUp:
        return SetUp(own_settings(), initializer, has_assignments=True)

    def _pattern_for(self, options: TaskOptions) -> Pattern:
        submit = Request().submit
        describe(submit, options)
        submit.must_fit = True
        submit.spec.kind = JobSpec.CALL
        submit.spec.directory_may_be_missing = "cwd" not in options
        submit.spec.argv.extend(map(encode, [self._python, "-c", _STARTER]))
        submit.spec.overrides += pack({"PILOT_PYTHON": self._greeting})
        return Pattern(submit)


class _View(Pool):
    def __init__(self, executor: Executor, pattern: Pattern) -> None:
        super().__init__(executor._session, pattern, executor._limit)
        self._executor = executor  # It would shut down if it were collected.
