"""One call of an executor, which is also its future."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any, TypeVar

from pilotjob._backlog import Backlog, Parcel, contents_of
from pilotjob._functions import PackedFunction
from pilotjob._lending import LendingFuture
from pilotjob._packing import Buffer, unpack
from pilotjob._pickling import loads
from pilotjob._printing import TaskId
from pilotjob._values import Value
from pilotjob._wire import Message

if TYPE_CHECKING:
    from pilotjob._calls import Calls

T = TypeVar("T")


@dataclasses.dataclass
class Pattern:
    """The options that some calls share."""

    submit: Message

    @functools.cached_property
    def has_ranks(self) -> bool:
        shape = self.submit.spec.shape
        return bool(shape.ranks or shape.ranks_per_node) and not shape.launcher


class Call(LendingFuture[T]):
    """A future that can be cancelled until its task is seen to run. With a backlog, its result is
    the list of its answers, still packed, and kept there."""

    def __init__(
        self,
        calls: "Calls",
        pattern: Pattern,
        backlog: Backlog | None,
    ) -> None:
        super().__init__(calls.channel.is_in_task)
        self.calls = calls
        # These two are dropped once they have been sent.
        self.function: PackedFunction | None = None
        self.arguments: bytes | Parcel = b""
        # These stay stored until the call has ended.
        self.values: list[Value] | tuple[()] = ()
        # These are the large parts of its answers, by name.
        self.parts: dict[str, Buffer | Parcel] | None = None
        self.pattern = pattern
        self.backlog = backlog
        self.id: TaskId | None = None
        self.is_dropped = False

    @property
    def task(self) -> str | None:
        """The selector of its task, such as "7.42", once that is stored."""
        return self.id and "{}.{}".format(*self.id)

    def value_in(self, answers: list[bytes]) -> Any:
        """Calls with ranks give a list, by rank."""
        parts, self.parts = self.parts or {}, None
        if self.backlog:
            answers = [bytes(contents_of(answer)) for answer in answers]
        if parts:
            results = [
                unpack(each, lambda name, _: contents_of(parts[name]), loads) for each in answers
            ]
        else:
            results = list(map(loads, answers))
        return results if self.pattern.has_ranks or not results else results[0]

    def note_end(self) -> None:
        """Lets go of the functions that were pickled lately, just before the future is settled."""
        self.calls.functions.forget()

    def cancel(self) -> bool:
        if not super().cancel():
            return False
        self.calls.settler.drop(self)
        return True

    def kill(self) -> None:
        if not self.cancel() and not self.done():
            self.calls.cancel_task(self)
