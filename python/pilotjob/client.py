"""Commands, arrays and MPI subjobs."""

import dataclasses
import functools
import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from pilotjob import _wire
from pilotjob._channel import Channel
from pilotjob._exit import at_exit, was_interrupted
from pilotjob._inherited import own_environment
from pilotjob._options import (
    UNIT,
    TaskOptions,
    UpdateOptions,
    amount_in,
    describe,
    digits_in,
    encode,
    max_running_in,
    numbers_in,
    update_of,
)
from pilotjob._place import PathLike, Place, as_arguments, run_pilot
from pilotjob._record import line_of, params_of, record_of_job, record_of_task
from pilotjob._script import attach_script
from pilotjob._submitter import Submitter
from pilotjob._sweep import Params, Table, describe_sweep
from pilotjob._watcher import Watcher, state_in
from pilotjob._wire import JobSpec, Message, Request, Submit, Tasks, select, spell
from pilotjob.errors import PilotError

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Result:
    """What has become of one task. Its output is fetched when it is first used."""

    job: int
    task: int
    state: str
    exit_code: int | None
    signal: int | None
    reason: str
    reason_code: str | None  # a fixed word, such as "exit"; None if it has succeeded
    attempts: int
    node: str
    leftovers: int  # processes that pilot ended after the task's first had exited
    line: str | None  # of a list
    params: dict[str, str] = dataclasses.field(hash=False)  # of a table or of parameters
    stdout_path: str | None  # where the stream has gone, if not to the pilot
    stderr_path: str | None
    _read: Callable[[int], bytes] = dataclasses.field(repr=False, compare=False)

    @property
    def succeeded(self) -> bool:
        return self.state == "succeeded"

    @functools.cached_property
    def stdout(self) -> bytes:
        return self._stored(_wire.STDOUT, self.stdout_path)

    @functools.cached_property
    def stderr(self) -> bytes:
        return self._stored(_wire.STDERR, self.stderr_path)

    def _stored(self, stream: int, path: str | None) -> bytes:
        if path is not None:
            raise PilotError(f"task {self.job}.{self.task} has written that stream to {path}")
        return self._read(stream)


class Job:
    """What one submit() has made."""

    def __init__(self, client: "Client", id: int) -> None:
        self._client = client
        self.id = id

    def __repr__(self) -> str:
        return f"Job({self.id})"

    def future(self) -> "Future[str]":
        """Gives "succeeded", "failed" or "cancelled" once all its tasks have ended."""
        return self._client._watcher.future_of(self.id)

    def done(self) -> bool:
        return (
            state_in(self._client._ask(Request(selectors=[select(self.id)], progress={})).counts)
            is not None
        )

    def wait(self, timeout: float | None = None) -> bool:
        """Returns whether all its tasks have succeeded."""
        return self.future().result(timeout) == "succeeded"

    def results(self, timeout: float | None = None) -> list[Result]:
        """Waits, and returns a result for each task. A task that has failed raises nothing."""
        self.wait(timeout)
        return list(self.tasks())

    def tasks(self, task: Tasks = None) -> Iterator[Result]:
        """Gives the tasks as they are now, without waiting: all, or those such as "3-5,9"."""
        request = Request(selectors=[select(self.id, task)], tasks={"with_paths": True})
        pages = self._client._pages(request)
        return (self._result_of(row) for page in pages for row in page.tasks)

    def show(self, task: int | None = None) -> dict[str, Any]:
        """Returns what was submitted, and for a task also its command as run and its attempts."""
        selectors = [select(self.id, task)]
        [job] = self._client._ask(
            Request(selectors=selectors, details={"as_submitted": True})
        ).details
        if task is None:
            return record_of_job(job)
        wanted = {"with_commands": True, "with_attempts": True}
        return record_of_task(
            job, self._client._ask(Request(selectors=selectors, tasks=wanted)).tasks[0]
        )

    def why(self, task: Tasks = None) -> list[dict[str, Any]]:
        """Returns the failed tasks by cause, the commonest first, as `pilot why --json` does."""
        return _rows_in(self._client._run("why", spell(self.id, task), "--json"))

    def tasks_csv(self, task: Tasks = None) -> str:
        """Returns what `pilot tasks --csv` prints: a row for each task, with its parameters."""
        return os.fsdecode(self._client._run("tasks", spell(self.id, task), "--csv"))

    def result(self, timeout: float | None = None) -> Result:
        """Waits, and returns the result of a job that has one task."""
        results = self.results(timeout)
        if len(results) != 1:
            raise PilotError(f"job {self.id} has {len(results)} tasks; use results()")
        [result] = results
        # The output is fetched now, so that it outlives the client.
        _ = result.stdout_path or result.stdout, result.stderr_path or result.stderr
        return result

    def output(self, task: Tasks = None, *, stderr: bool = False, attempt: int = 0) -> bytes:
        """Returns what is stored so far, of some tasks or all, by default of the last attempt."""
        return self._read(task, _wire.STDERR if stderr else _wire.STDOUT, attempt)

    def cancel(self, task: Tasks = None) -> None:
        self._client._ask(Request(selectors=[select(self.id, task)], cancel={}))

    def hold(self, task: Tasks = None) -> None:
        """Keeps some tasks or all unfinished ones from starting, until release()."""
        self._client._ask(Request(selectors=[select(self.id, task)], hold={}))

    def release(self, task: Tasks = None) -> None:
        self._client._ask(Request(selectors=[select(self.id, task)], release={}))

    def update(self, **options: "Unpack[UpdateOptions]") -> int:
        """Changes the attempts that start from now on. Returns how many tasks wait."""
        request = Request(selectors=[select(self.id)], update=update_of(options))
        return int(self._client._ask(request).affected)

    def retry(
        self,
        task: Tasks = None,
        *,
        states: Iterable[Literal["failed", "cancelled", "succeeded"]] = (),
        **options: "Unpack[UpdateOptions]",
    ) -> int:
        """Queues failed tasks again, or those in `states`, and returns their number.

        The options become those of the whole job.
        """
        changes = update_of(options) if options else None
        retry = {"token": os.urandom(16), "update": changes}
        request = Request(selectors=[select(self.id, task)], retry=retry)
        for state in states:
            if state not in _wire.STATES[_wire.SUCCEEDED :]:
                raise ValueError("states is a list of 'failed', 'cancelled' and 'succeeded'")
            request.retry.states.append(_wire.STATES.index(state))
        reply = self._client._ask(request)
        self._client._watcher.note_retry()
        if reply.obstacle and not reply.affected:
            raise PilotError(reply.obstacle.decode(errors="replace"))
        return int(reply.affected)

    def _read(self, task: Tasks, stream: int, attempt: int = 0) -> bytes:
        wanted = {"streams": [stream], "attempt": attempt}
        pages = self._client._pages(Request(selectors=[select(self.id, task)], output=wanted))
        return b"".join(piece.data for page in pages for piece in page.output)

    def _result_of(self, row: Message) -> Result:
        outcome = row.outcome
        return Result(
            job=self.id,
            task=row.task,
            state=_wire.STATES[row.state],
            exit_code=outcome.exit_code if outcome.HasField("exit_code") else None,
            signal=outcome.signal if outcome.HasField("signal") else None,
            reason=row.reason.decode(errors="replace"),
            reason_code=row.reason_code or None,
            attempts=row.attempts,
            node=row.node.decode(errors="replace"),
            leftovers=row.outcome.leftovers,
            line=line_of(row),
            params=params_of(row),
            stdout_path=os.fsdecode(row.command.stdout_path) or None,
            stderr_path=os.fsdecode(row.command.stderr_path) or None,
            _read=functools.partial(self._read, row.task),
        )


Dependencies = Job | int | Iterable[Job | int]


class JobOptions(TaskOptions, total=False):
    """The options of `pilot submit` that apply only to commands."""

    array: str | Iterable[int] | None
    table: Table | None  # a CSV file, or a dict for each row
    params: Params | None  # {"seed": range(10), "mode": ["a", "b"], "size": "1-4"}
    keep_commas: bool
    after: Dependencies
    after_any: Dependencies
    after_each: Dependencies
    hold: bool
    key: str
    stdin: bytes | None
    stage_in: Sequence[PathLike]
    stage_out: Sequence[PathLike]
    preload: str | Sequence[str]
    max_fails: int
    max_running: int
    stdout: PathLike
    stderr: PathLike
    append: bool
    stopped: bool
    ignore_directives: bool


def _selectors(jobs: Dependencies) -> list[Message]:
    listed = [jobs] if isinstance(jobs, Job | int) else jobs
    return [select(job.id if isinstance(job, Job) else job) for job in listed]


def _stream_path(path: PathLike, own_stream: bytes) -> bytes:
    """A task's streams go to the submitter unless a file is named."""
    return b"" if encode(path) == own_stream else encode(path)


def _rows_in(lines: bytes) -> list[dict[str, Any]]:
    return [json.loads(line) for line in lines.splitlines()]


def list_pilots() -> list[dict[str, Any]]:
    """Returns the user's pilots, as `pilot list --json` does."""
    return _rows_in(run_pilot("list", "--json"))


class _Connection(NamedTuple):
    channel: Channel
    watcher: Watcher
    submitter: Submitter[Job]


class Client:
    """Finds the pilot as the command line does. Any number of threads may share one."""

    def __init__(
        self, directory: PathLike | None = None, *, connect: PathLike | None = None
    ) -> None:
        self._place = Place(directory, connect)
        self._lock = threading.Lock()
        self._open: _Connection | None = None
        self._cancel_at_exit: Callable[[], None] = lambda: None
        # Futures are settled here, so that their callbacks may use the client.
        self._callbacks = ThreadPoolExecutor(thread_name_prefix="pilotjob-callback")

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is KeyboardInterrupt:
            self._shorten_timeout()
        self.close()

    def close(self) -> None:
        """Waits until all that was submitted is stored. Its jobs go on."""
        opened = self._open
        if opened and opened.channel.is_current_thread:  # it must stay free to receive the replies
            return threading.Thread(target=self.close).start()
        self._await_submissions()
        with self._lock:
            self._cancel_at_exit()
            was_open, self._open = self._open, None
        if was_open:
            was_open.channel.close()

    def start(self, **options: object) -> None:
        """`pilot start`, with options such as site="abe", per_node=8 or wait=True."""
        self._run("start", *as_arguments(options))

    def stop(self, unfinished: Literal["refuse", "drain", "cancel", "keep"] = "refuse") -> None:
        self._await_submissions()
        self._run("stop", *([] if unfinished == "refuse" else [f"--{unfinished}"]))
        self.close()

    def limit(self, name: str, amount: float | str) -> None:
        """Sets a resource of the whole pilot, and returns once that is on disk."""
        self._ask(Request(set_limit={"name": encode(name), "amount": amount_in(amount)}))

    def limits(self) -> dict[str, tuple[float, float]]:
        """Returns how much of each resource of the whole pilot is in use, and its total."""
        rows = self._ask(Request(limits={})).limits
        return {row.name.decode(): (row.used / UNIT, row.total / UNIT) for row in rows}

    def report(self) -> dict[str, Any]:
        """Returns the figures of `pilot report --json`."""
        return _rows_in(self._run("report", "--json"))[0]

    def job(self, id: int) -> Job:
        return Job(self, id)

    def submit(self, command: Sequence[PathLike], **options: "Unpack[JobOptions]") -> Job:
        """Returns once the job is on disk. With `array`, {} in an argument is the task's number."""
        return self.submit_soon(command, **options).result()

    def submit_soon(
        self, command: Sequence[PathLike], **options: "Unpack[JobOptions]"
    ) -> "Future[Job]":
        """Does not wait for the disk, so that many submissions share a commit. They keep their
        order, and it waits only while 32 MiB of them are on their way. The future's callbacks must
        not wait for the client."""
        submitter = self._connection().submitter
        return submitter.add(self._submission(command, **options), own_environment())

    def _await_submissions(self) -> None:
        try:
            if opened := self._open:
                opened.submitter.await_all()
        except KeyboardInterrupt:
            self._shorten_timeout()
            raise

    def _finish_at_exit(self) -> None:
        if was_interrupted():
            self._shorten_timeout()
        self._await_submissions()

    def _shorten_timeout(self) -> None:
        if opened := self._open:
            opened.channel.shorten_timeout()

    def _submission(
        self,
        command: Sequence[PathLike],
        *,
        array: str | Iterable[int] | None = None,
        table: Table | None = None,
        params: Params | None = None,
        keep_commas: bool = False,
        after: Dependencies = (),
        after_any: Dependencies = (),
        after_each: Dependencies = (),
        hold: bool = False,
        key: str = "",
        stdin: bytes | None = None,
        stage_in: Sequence[PathLike] = (),
        stage_out: Sequence[PathLike] = (),
        preload: str | Sequence[str] = (),
        max_fails: int = 0,
        max_running: int = 0,
        stdout: PathLike = "",
        stderr: PathLike = "",
        append: bool = False,
        stopped: bool = False,
        ignore_directives: bool = False,
        **options: "Unpack[TaskOptions]",
    ) -> Message:
        if (
            isinstance(command, str | bytes)
            or isinstance(stage_in, str)
            or isinstance(stage_out, str)
        ):
            raise TypeError(
                "a command, stage_in and stage_out are lists; for a shell, use ['sh', '-c', line]"
            )
        submit = Submit()
        describe(submit, options)
        spec = submit.spec
        spec.argv.extend(map(encode, command))
        if keep_commas and table is None:
            raise TypeError("keep_commas is for the cells of a table")
        if table is not None or params:
            if array is not None:
                raise TypeError(
                    "table and params do not go with array; make its numbers a parameter"
                )
            describe_sweep(submit, table, params or {}, keep_commas)
        elif array is None:
            submit.tasks.numbers.add(first=1, count=1, step=1)
        else:
            spec.kind = JobSpec.ARRAY
            for run in numbers_in(array):
                submit.tasks.numbers.add(first=run.start, count=len(run), step=run.step)
        if stage_in or stage_out:
            spec.stage_in.extend(map(encode, stage_in))
            spec.stage_out.extend(map(encode, stage_out))
        if preload:
            spec.preload.extend(map(encode, [preload] if isinstance(preload, str) else preload))
        if stdout or stderr:
            spec.stdout_path = _stream_path(stdout, b"/dev/stdout")
            spec.stderr_path = _stream_path(stderr, b"/dev/stderr")
        spec.append, spec.stopped = append, stopped
        spec.digits = digits_in(array) if isinstance(array, str) else 0
        attach_script(spec)
        spec.max_fails = max_fails
        limits = [max_running, max_running_in(array) if isinstance(array, str) else 0]
        spec.max_running = min(filter(None, limits), default=0)
        spec.directory_may_be_missing = self._place.directory is None and "cwd" not in options
        if stdin is not None:
            spec.input = stdin
        for kind, jobs in (("after", after), ("after_any", after_any), ("after_each", after_each)):
            if selectors := _selectors(jobs):
                getattr(submit, kind).extend(selectors)
        submit.hold, submit.ignores_directives = hold, ignore_directives
        submit.key, submit.token = encode(key), os.urandom(16)
        return submit

    def _run(self, command: str, *arguments: str) -> bytes:
        return run_pilot(command, *self._naming(), *arguments)

    def _naming(self) -> list[str]:
        place = self._place
        return [f"--dir={place.directory}" if place.directory else f"--connect={place.file}"]

    def _connection(self) -> _Connection:
        with self._lock:
            if self._open is None or self._open.channel.is_broken:
                channel = Channel(self._place)
                submitter = Submitter(channel, functools.partial(Job, self))
                self._open = _Connection(channel, Watcher(channel, self._settle), submitter)
                self._cancel_at_exit()
                self._cancel_at_exit = at_exit(self._finish_at_exit)
            return self._open

    @property
    def _watcher(self) -> Watcher:
        return self._connection().watcher

    def _settle(self, future: "Future[T]", outcome: T | PilotError) -> None:
        def settle() -> None:
            if isinstance(outcome, PilotError):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)

        try:
            self._callbacks.submit(settle)
        except RuntimeError:  # the main thread has ended, and others may still wait
            settle()

    def _ask(self, request: Message) -> Message:
        return self._connection().channel.call(request)

    def _pages(self, request: Message) -> Iterator[Message]:
        while True:
            reply = self._ask(request)
            yield reply
            if not reply.HasField("next"):
                return
            request.cursor.CopyFrom(reply.next)
