"""Importing this registers joblib's backend "pilot"."""

import collections
import contextlib
import math
import operator
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from joblib.parallel import AutoBatchingMixin, ParallelBackendBase, register_parallel_backend

from pilotjob._call import Call
from pilotjob._functions import SetUp
from pilotjob._lending import lend_cores_if
from pilotjob._settings import own_settings
from pilotjob._sharing import WithSharedFiles
from pilotjob.executor import Executor, Pool

Batch = Callable[[], Any]
Callback = Callable[[Future[Any]], None]

# A batch travels as an argument, so that all calls have one function and can share a job.
_RUN = operator.methodcaller("__call__")


class _SharedExecutor(Executor):
    def __init__(self) -> None:
        super().__init__()
        self._made_with = self._set_up()

    def _set_up(self, initializer: bytes = b"") -> SetUp:
        """joblib's own processes get only the settings of sys. With mpmath's names, they fail."""
        return SetUp(own_settings(["sys", "mpmath"]), initializer, has_assignments=False)

    @property
    def is_current(self) -> bool:
        return not self._session.calls.channel.is_broken and self._set_up() == self._made_with


_lock = threading.Lock()
_executors: dict[int, _SharedExecutor] = {}  # by process, since a fork cannot use its parent's


def _shared_executor() -> Executor:
    """It lasts as long as its pilot and its settings, so that loops find interpreters warm."""
    with _lock:
        executor = _executors.get(os.getpid())
        if executor is None or not executor.is_current:
            executor = _executors[os.getpid()] = _SharedExecutor()
        return executor


class PilotBackend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    """Runs joblib's batches as calls of `executor`, or of one that has no options."""

    default_n_jobs = -1
    supports_retrieve_callback = True

    def __init__(self, executor: Pool | None = None, nesting_level: int | None = None) -> None:
        super().__init__(nesting_level=nesting_level)
        self._given = executor
        self._shared: Executor | None = None
        self._lock = threading.Lock()
        # joblib hands out more batches than n_jobs, and leaves it to its backend to hold them back.
        self._limit = math.inf
        self._waiting: collections.deque[tuple[Batch, Callback]] = collections.deque()
        self._running: set[Future[Any]] = set()

    @property
    def _pool(self) -> Pool:
        """A loop keeps the settings of its first batch, as the program may change them briefly."""
        if self._given is not None:
            return self._given
        shared = self._shared
        if shared is None or shared._session.calls.channel.is_broken:
            shared = self._shared = _shared_executor()
        return shared

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs must not be 0")
        if n_jobs is not None and n_jobs > 0:
            return n_jobs
        if self._pool.workers == 0:
            self._pool.submit(int).result()  # This waits for a block, or says why none can come.
        # Given 1, joblib would run everything in this process, which may be on a login host.
        return max(self._pool.workers + 1 + (n_jobs or -1), 2)

    def configure(self, n_jobs: int = 1, parallel: Any = None, **for_others: object) -> int:
        self.parallel, self._shared = parallel, None
        count = self.effective_n_jobs(n_jobs)
        self._limit = math.inf if n_jobs == -1 else count
        return count

    def submit(self, func: Batch, callback: Callback) -> None:
        self._waiting.append((func, callback))
        self._submit_waiting()

    apply_async = submit  # its name before joblib 1.5

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        return out.result()

    def retrieval_context(self) -> contextlib.AbstractContextManager[None]:
        return lend_cores_if(self._pool._session.calls.channel.is_in_task)

    def abort_everything(self, ensure_ready: bool = True) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting, collections.deque()
            running = list(self._running)
        for future in running:
            if isinstance(future, Call):
                future.kill()
        # Another loop of the same parallel_config() would wait for ever for batches that vanish.
        cancelled: Future[Any] = Future()
        cancelled.cancel()
        for _, callback in waiting:
            callback(cancelled)

    def terminate(self) -> None:
        self.reset_batch_stats()

    def _submit_waiting(self) -> None:
        while True:
            with self._lock:
                if not self._waiting or len(self._running) >= self._limit:
                    return
                batch, callback = self._waiting.popleft()
                future = self._submit_one(batch)
                is_running = not future.done()
                if is_running:
                    self._running.add(future)
            future.add_done_callback(callback)
            if is_running:
                future.add_done_callback(self._on_done)

    def _submit_one(self, batch: Batch) -> Future[Any]:
        try:
            return self._pool.submit(_RUN, WithSharedFiles(batch))
        except Exception as error:  # Raised in a callback, it would be lost.
            failed: Future[Any] = Future()
            failed.set_exception(error)
            return failed

    def _on_done(self, future: Future[Any]) -> None:
        with self._lock:
            self._running.discard(future)
        self._submit_waiting()


register_parallel_backend("pilot", PilotBackend)
