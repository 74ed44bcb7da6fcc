"""Sends an executor's calls as jobs, and follows their events."""

import collections
import functools
import os
from collections.abc import Hashable
from typing import Any

from pilotjob import _wire
from pilotjob._backlog import contents_of
from pilotjob._call import Call
from pilotjob._channel import Channel
from pilotjob._courier import Courier
from pilotjob._functions import FunctionPacker, PackedFunction
from pilotjob._settler import Change, Settler
from pilotjob._values import Values
from pilotjob._wire import CallContext, Message, Request, select
from pilotjob.errors import PilotError, Stranded

MOST_CALLS_IN_BATCH = 4096
MOST_BYTES_IN_BATCH = 16 << 20
MOST_UNSTORED_BATCHES = 2
FORGET_AFTER = 64  # finished batches
POLL_MILLISECONDS = 5000

Batch = tuple[PackedFunction, list[Call[Any]]]


class Batches:
    """Whatever piles up while one batch is being stored goes into the next. Batches are made on
    the channel's thread."""

    def __init__(
        self,
        channel: Channel,
        values: Values,
        functions: FunctionPacker,
        courier: Courier,
        settler: Settler,
        *,
        environment: bytes,
        limit: int | None,
    ) -> None:
        self._channel = channel
        self._values = values
        self._courier = courier
        self._settler = settler
        self._environment = environment
        self._functions = functions
        self._limit = limit
        self._owner = values.store.owner
        self._unsent: collections.deque[Call[Any]] = collections.deque()
        self._dropped: collections.deque[Call[Any]] = collections.deque()
        self._unstored = self._unstored_calls = 0
        # The calls that have not ended, by their job and their number.
        self._batches: dict[int, dict[int, Call[Any]]] = {}
        self._finished: list[int] = []
        self._latest_pickles: tuple[bytes, ...] = ()
        self._latest_context = b""
        self._is_polling = self.is_abandoned = False
        self._cursor = channel.call(self._lease_request()).next
        self._connections = channel.connections

    def add(self, call: Call[Any]) -> None:
        if not call.values or self._has_its_values(call):
            self._unsent.append(call)
        if self._unstored < MOST_UNSTORED_BATCHES:
            self._channel.wake()

    def cancel_task(self, call: Call[Any]) -> None:
        self._dropped.append(call)
        self._channel.wake()

    def forget_finished(self) -> None:
        """All calls must have been settled."""
        self._channel.call(Request(events={"from_now": True}))  # cancellations come first
        if self._finished:
            self._channel.call(Request(selectors=map(select, self._finished), forget={}))

    def _lease_request(self) -> Message:
        """Begins or renews the executor's lease. The reply has the cursor of the latest event."""
        return Request(events={"owner": self._owner, "from_now": True})

    def _has_its_values(self, call: Call[Any]) -> bool:
        """If not, the courier queues the call once it has stored them."""
        values = list(call.values)
        if not all(value.is_stored for value in values):
            self._courier.post(functools.partial(self._store_values_of, call))
            return False
        self._courier.note_waiting(call, values)
        if call not in self._settler.unsettled:  # It has been cancelled meanwhile.
            self._courier.note_started(call)
        return True

    def _store_values_of(self, call: Call[Any]) -> None:
        try:
            self._values.store_all(list(call.values))
        except Exception as error:
            return self._settler.fail_later([call], error)
        self._has_its_values(call)
        self._unsent.append(call)
        self._channel.wake()
        if self._channel.is_broken:
            self._settler.fail_later([call], PilotError("the connection to the pilot has ended"))

    # The methods from here on run on the channel's thread.

    def take_turn(self) -> None:
        if self._connections != self._channel.connections:
            self._on_reconnection()
        self._cancel_dropped()
        self._values.remove_unused()
        while self._unsent and (room := self._room()) > 0:
            for function, calls in self._take_unsent(room):
                self._send_batch(function, calls)
        if self.is_abandoned:
            self._give_up(PilotError("the executor was interrupted"))
        if len(self._finished) >= FORGET_AFTER:
            finished, self._finished = self._finished, []
            self._channel.send(Request(selectors=map(select, finished), forget={}))
        if (self._batches or self._unstored) and not self._is_polling:
            self._is_polling = True
            request = Request(
                events={"owner": self._owner, "gives_up": True},
                cursor=self._cursor,
                patience_milliseconds=POLL_MILLISECONDS,
            )
            self._channel.send(request, self._on_events)

    def _on_reconnection(self) -> None:
        self._connections = self._channel.connections
        self._functions.distrust()
        self._values.distrust()
        # Even an idle executor needs its lease, for what put() has stored.
        self._channel.send(self._lease_request())

    def _cancel_dropped(self) -> None:
        by_job: dict[int, set[int]] = {}
        while self._dropped:
            task = self._dropped.popleft().id
            if task and task[1] in self._batches.get(task[0], ()):
                by_job.setdefault(task[0], set()).add(task[1])
        for job, numbers in by_job.items():
            is_whole = len(numbers) == len(self._batches[job])
            selectors = [select(job)] if is_whole else [select(job, each) for each in numbers]
            self._channel.send(Request(selectors=selectors, cancel={}))

    def _room(self) -> int:
        """Returns how many calls may be sent now."""
        if self._channel.is_broken:
            return MOST_CALLS_IN_BATCH  # Sending fails them.
        if self._unstored >= MOST_UNSTORED_BATCHES:
            return 0
        if self._limit is None:
            return MOST_CALLS_IN_BATCH
        under_way = self._unstored_calls + sum(map(len, self._batches.values()))
        return min(self._limit - under_way, MOST_CALLS_IN_BATCH)

    def _take_unsent(self, room: int) -> list[Batch]:
        """Calls share a batch if they have the same function and the same options."""
        batches: dict[Hashable, Batch] = {}
        count = size = 0
        while self._unsent and count < room and size < MOST_BYTES_IN_BATCH:
            if size and size + len(self._unsent[0].arguments) > 2 * MOST_BYTES_IN_BATCH:
                break
            call = self._unsent.popleft()
            function = call.function
            if call.is_dropped or function is None or not self._load_arguments(call):
                continue
            key = function.pickles, function.reloads, id(call.pattern)
            if key not in batches:
                batches[key] = function, []
                size += function.size + len(self._environment)
            batches[key][1].append(call)
            count += 1
            size += len(call.arguments)
        return list(batches.values())

    def _load_arguments(self, call: Call[Any]) -> bool:
        """Those of a map() may wait in a file."""
        try:
            call.arguments = contents_of(call.arguments)
        except Exception as error:
            self._settler.fail_later([call], error)
            return False
        return True

    def _send_batch(self, function: PackedFunction, calls: list[Call[Any]]) -> None:
        request = Request(caller=self._channel.caller(), submit=calls[0].pattern.submit)
        submit = request.submit
        submit.name = submit.name or function.name.encode(errors="replace")
        submit.token, submit.spec.owner = os.urandom(16), self._owner
        # Calls share an interpreter only if their variables are the same.
        submit.spec.overrides += b"PILOT_RELOADS=%d\0" % function.reloads
        submit.environment = self._context_of(function)
        submit.tasks.numbers.add(first=1, count=len(calls), step=1)
        lines: list[Any] = []
        for call in calls:
            lines += [len(call.arguments).to_bytes(4, "little"), call.arguments]
            call.function, call.arguments = None, b""
        submit.tasks.lines = b"".join(lines)
        self._unstored += 1
        self._unstored_calls += len(calls)
        self._channel.send(request, functools.partial(self._on_stored, calls))

    def _context_of(self, function: PackedFunction) -> bytes:
        """Most batches have the function of the one before."""
        if function.pickles != self._latest_pickles:
            context = CallContext(environment=self._environment, function=function.file())
            self._latest_context = context.SerializeToString()
            self._latest_pickles = function.pickles
        return self._latest_context

    def _on_stored(self, calls: list[Call[Any]], reply: Message | PilotError) -> None:
        self._unstored -= 1
        self._unstored_calls -= len(calls)
        if isinstance(reply, PilotError):
            return self._settler.fail_later(calls, reply)
        job = reply.created
        self._batches[job] = dict(enumerate(calls, 1))
        for number, call in enumerate(calls, 1):
            call.id = job, number
            if call.is_dropped:
                self._dropped.append(call)

    def _on_events(self, reply: Message | PilotError) -> None:
        self._is_polling = False
        if isinstance(reply, PilotError) or reply.HasField("stranded"):
            return self._give_up(
                reply
                if isinstance(reply, PilotError)
                else Stranded(
                    f"nothing is left to run it: {reply.stranded.decode(errors='replace')}"
                )
            )
        self._cursor = reply.next
        for job in self._batches.keys() - reply.owned.jobs if reply.HasField("owned") else ():
            error = PilotError("the pilot has dropped the call, since its client was away too long")
            self._settler.fail_later(list(self._batches.pop(job).values()), error)
        changes: list[Change] = []
        finished: list[int] = []
        for event in reply.events:
            row = event.task
            batch = self._batches.get(row.job)
            state = row.state
            if batch is None or state == _wire.WAITING:
                continue
            call = batch.get(row.task) if state == _wire.RUNNING else batch.pop(row.task, None)
            if call is not None:
                changes.append((call, row, state))
            if not batch:
                finished.append(row.job)
                del self._batches[row.job]
        if changes:
            self._settler.settle_later(changes, lambda: self._finished.extend(finished))

    def _give_up(self, error: PilotError) -> None:
        batches, self._batches = self._batches, {}
        self._settler.fail_later(
            [call for batch in batches.values() for call in batch.values()], error
        )
        if batches:
            self._channel.send(Request(selectors=map(select, batches), cancel={}))
