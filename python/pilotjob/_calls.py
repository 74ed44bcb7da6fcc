"""Joins the parts that take an executor's calls to the pilot, and bring their answers back."""

import contextlib
import secrets
from typing import Any

from pilotjob._backlog import Backlog
from pilotjob._batches import Batches
from pilotjob._call import Call
from pilotjob._channel import Channel
from pilotjob._courier import Courier
from pilotjob._functions import FunctionPacker, SetUp
from pilotjob._lending import lend_cores_if
from pilotjob._place import Place
from pilotjob._settler import Settler
from pilotjob._store import Store
from pilotjob._values import Packed, Values
from pilotjob.errors import PilotError


class Calls:
    def __init__(self, place: Place, environment: bytes, set_up: SetUp, limit: int | None) -> None:
        """At most `limit` calls are sent and have not ended."""
        self.channel = Channel(place)
        self._store = Store(place, self.channel, owner=secrets.randbits(62) + 1)
        self.values = Values(self._store, self.channel.wake)
        self.functions = FunctionPacker(self.values, set_up)
        self._courier = Courier()
        self.settler = Settler(self.channel, self._store, self._courier, self.cancel_task)
        try:
            self._batches = Batches(
                self.channel,
                self.values,
                self.functions,
                self._courier,
                self.settler,
                environment=environment,
                limit=limit,
            )
        except BaseException:  # The pilot cannot be reached.
            self._end_threads()
            raise
        self._store.make_folder()
        self.channel.on_turn = self._batches.take_turn

    def pack(self, arguments: object, backlog: Backlog | None) -> Packed:
        return self.values.pack(arguments, backlog if self._courier.is_behind else None)

    def add(self, call: Call[Any]) -> None:
        self.settler.unsettled.add(call)
        if self.settler.failed_initializer is not None:
            return self.settler.drop_as_broken(call)
        self._batches.add(call)
        if self.channel.is_broken:
            self.settler.fail(call, PilotError("the connection to the pilot has ended"))

    def cancel_task(self, call: Call[Any]) -> None:
        self._batches.cancel_task(call)

    def cancel_all(self) -> None:
        for call in list(self.settler.unsettled):
            call.cancel()

    def kill_all(self) -> None:
        for call in list(self.settler.unsettled):
            call.kill()

    def abandon(self) -> None:
        """Ends all calls, including those that are running."""
        self.cancel_all()
        self._batches.is_abandoned = True
        self.channel.shorten_timeout()

    def lending(self) -> contextlib.AbstractContextManager[None]:
        """Inside a task, lends its cores if a wait for every call would block."""
        may_lend = self.channel.is_in_task and not self._batches.is_abandoned
        return lend_cores_if(
            may_lend and not all(call.done() for call in list(self.settler.unsettled))
        )

    def close(self) -> None:
        """Waits for every call."""
        self.settler.await_all()
        self.functions.forget()
        with contextlib.suppress(PilotError):
            self._batches.forget_finished()
            self._store.remove_all()
        self._end_threads()

    def _end_threads(self) -> None:
        self.channel.close()
        self._courier.close()
        self.settler.close()
