"""Gives the futures of an executor's calls their results."""

import contextlib
import functools
import pickle
import queue
import threading
from collections.abc import Callable
from concurrent.futures import InvalidStateError
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from pilotjob import _wire
from pilotjob._call import Call
from pilotjob._channel import Channel
from pilotjob._courier import Courier
from pilotjob._interpreter import INITIALIZER_FAILED, RAISED, RETURNED
from pilotjob._packing import ENVELOPE, references_in
from pilotjob._pickling import loads
from pilotjob._printing import Printer
from pilotjob._store import Store
from pilotjob._wire import Message, Request, select
from pilotjob.errors import CallFailed, RemoteTraceback

ANSWER_HEAD_BYTES = 9

Change = tuple[Call[Any], Message, int]  # a call, the row of its task, and that row's state


def _read_pieces(pieces: list[Message]) -> tuple[list[Message], int, list[bytes]]:
    """Returns what was printed; and RETURNED with each rank's answer, or else another status with
    the first such answer."""
    printed = []
    by_rank: dict[int, list[bytes]] = {}
    for piece in pieces:
        if piece.stream == _wire.RESULT:
            by_rank.setdefault(piece.writer, []).append(piece.data)
        else:
            printed.append(piece)
    answers = []
    for writer in sorted(by_rank):
        whole = b"".join(by_rank.pop(writer))
        if len(whole) - ANSWER_HEAD_BYTES != int.from_bytes(whole[1:ANSWER_HEAD_BYTES], "little"):
            continue
        if whole[0] != RETURNED:
            return printed, whole[0], [whole[ANSWER_HEAD_BYTES:]]
        answers.append(whole[ANSWER_HEAD_BYTES:])
    return printed, RETURNED, answers


def _exception_in(traceback: str, pickled: bytes) -> BaseException:
    try:
        error: BaseException = loads(pickled)
    except Exception:
        error = CallFailed(f"it raised what cannot be rebuilt here: {traceback.splitlines()[-1]}")
    error.__cause__ = RemoteTraceback(f"\n{traceback.rstrip()}")
    return error


def _failure_in(row: Message) -> CallFailed:
    outcome = row.outcome
    how = f"signal {outcome.signal}" if outcome.HasField("signal") else f"exit {outcome.exit_code}"
    cause = row.reason.decode(errors="replace") or f"its interpreter ended with {how}"
    where = f" on {row.node.decode(errors='replace')}" if row.node else ""
    tail = outcome.stderr_tail.decode(errors="replace")
    reason = f"task {row.job}.{row.task}{where}: {cause}\n{tail}".rstrip()
    return CallFailed(reason, row.reason_code)


class Settler:
    """Knows the calls whose futures are not done. It settles them on a thread of its own, since
    unpickling a result and running a callback may take time, or use the executor."""

    def __init__(
        self,
        channel: Channel,
        store: Store,
        courier: Courier,
        cancel_task: Callable[[Call[Any]], None],
    ) -> None:
        self._channel = channel
        self._store = store
        self._courier = courier
        self._cancel_task = cancel_task
        self.failed_initializer: BaseException | None = None
        self.unsettled: set[Call[Any]] = set()
        self._changed = threading.Condition()
        self._errands: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._printer = Printer(channel)
        threading.Thread(target=self._run_errands, name="pilotjob-results", daemon=True).start()

    def settle_later(self, changes: list[Change], then: Callable[[], None]) -> None:
        """`then` is called once the output of these calls has been read."""
        self._errands.put(functools.partial(self._settle_all, changes, then))

    def fail_later(self, calls: list[Call[Any]], error: Exception) -> None:
        for call in calls:
            self._errands.put(functools.partial(self.fail, call, error))

    def fail(self, call: Call[Any], error: BaseException) -> None:
        if call.id:
            self._printer.finish(call.id, [])
        call.note_end()
        with contextlib.suppress(InvalidStateError, SystemExit):
            call.set_exception(error)
        self._note_settled([call])

    def drop(self, call: Call[Any]) -> None:
        with self._changed:
            if call.is_dropped:
                return
            call.is_dropped = True
        call.note_end()
        call.set_running_or_notify_cancel()
        self._cancel_task(call)
        self._note_settled([call])

    def drop_as_broken(self, call: Call[Any]) -> None:
        with self._changed:
            if call.is_dropped or call.cancelled():
                return
            call.is_dropped = True
        self._cancel_task(call)
        self.fail(call, self.broken())

    def broken(self) -> BrokenProcessPool:
        error = BrokenProcessPool(f"the initializer has failed: {self.failed_initializer!r}")
        error.__cause__ = self.failed_initializer
        return error

    def await_all(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self.unsettled)

    def close(self) -> None:
        self._printer.close()
        self._errands.put(None)

    def _run_errands(self) -> None:
        while errand := self._errands.get():
            errand()
            del errand  # It refers to results.

    def _settle_all(self, changes: list[Change], then: Callable[[], None]) -> None:
        for call, row, state in changes:
            try:
                if state == _wire.RUNNING:
                    self._note_running(call)
                else:
                    self._settle(call, row, state)
            except InvalidStateError:
                pass  # it has been cancelled
            except BaseException as error:  # a callback may even call sys.exit()
                self.fail(call, error)
        then()
        self._note_settled([call for call, _, state in changes if state != _wire.RUNNING])

    def _note_running(self, call: Call[Any]) -> None:
        if call.values:
            self._courier.note_started(call)
        with self._changed:
            if not call.running() and not call.is_dropped and not call.done():
                call.is_dropped = not call.set_running_or_notify_cancel()
        if call.is_dropped:
            self._cancel_task(call)
        elif call.id and not call.done():
            self._printer.follow(call.id)

    def _settle(self, call: Call[Any], row: Message, state: int) -> None:
        call.note_end()
        printed, status, answers = _read_pieces(
            self._read_output(row) if row.output_withheld else row.output
        )
        assert call.id is not None
        self._printer.finish(call.id, printed)
        # An attempt or a rank may have stored parts of a result that no answer names.
        has_run = row.attempts > 0 or call.running()
        may_leave_parts = has_run and (status != RAISED or call.pattern.has_ranks)
        try:
            if status == INITIALIZER_FAILED:
                self._break(_exception_in(*pickle.loads(answers[0])))
            elif status != RETURNED:
                call.set_exception(_exception_in(*pickle.loads(answers[0])))
            elif state != _wire.SUCCEEDED:
                call.set_exception(_failure_in(row))
            else:
                self._deliver(call, answers)
                may_leave_parts = False
        finally:
            if may_leave_parts or row.attempts > 1:
                self._store.remove_results_of(*call.id)

    def _deliver(self, call: Call[Any], answers: list[bytes]) -> None:
        for answer in answers:
            if answer.startswith(ENVELOPE):
                self._collect_parts(call, answer)
        if call.backlog:
            call.set_result(list(map(call.backlog.keep, answers)))
        else:
            call.set_result(call.value_in(answers))

    def _collect_parts(self, call: Call[Any], answer: bytes) -> None:
        parts = call.parts = call.parts or {}
        for name, size in references_in(answer):
            if not call.done():
                part = self._store.read(name, size)
                parts[name] = call.backlog.keep(part) if call.backlog else part
            self._store.remove(name)

    def _break(self, cause: BaseException) -> None:
        self.failed_initializer = self.failed_initializer or cause
        for call in list(self.unsettled):
            self.drop_as_broken(call)

    def _read_output(self, row: Message) -> list[Message]:
        request = Request(
            selectors=[select(row.job, row.task)],
            output={"streams": [_wire.STDOUT, _wire.STDERR, _wire.RESULT]},
        )
        pieces: list[Message] = []
        while True:
            reply = self._channel.call(request)
            pieces += reply.output
            if not reply.HasField("next"):
                return pieces
            request.cursor.CopyFrom(reply.next)

    def _note_settled(self, calls: list[Call[Any]]) -> None:
        with self._changed:
            self.unsettled.difference_update(calls)
            self._changed.notify_all()
        for call in calls:
            if call.values:
                call.values = ()
                self._courier.note_started(call)
