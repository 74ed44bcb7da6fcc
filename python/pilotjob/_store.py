"""Where an executor's large values lie: files in the state directory of its pilot."""

import collections
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future

from pilotjob._channel import FRAME_BYTES, Channel
from pilotjob._packing import Buffer, new_buffer, read_value, result_prefix, write_value
from pilotjob._place import Place
from pilotjob._wire import Message, Request

MOST_PIECES_UNDER_WAY = 16


class Store:
    """On the coordinator's host, this uses the files directly, and needs no sync: a crash of the
    host would end the executor too. Elsewhere it asks the coordinator."""

    def __init__(self, place: Place, channel: Channel, owner: int) -> None:
        self._channel = channel
        self.owner = owner
        self.folder: str | None = None
        if place.directory is not None and place.is_served_here():
            self.folder = os.path.join(place.directory, "values", str(owner))

    def make_folder(self) -> None:
        """The executor must have its lease, at whose end the coordinator deletes the folder."""
        if self.folder is not None:
            for folder in (os.path.dirname(self.folder), self.folder):
                try:
                    os.mkdir(folder, 0o700)
                except OSError:  # If it is not there, storing a value says why.
                    continue

    def write(self, name: str, data: Buffer) -> None:
        if self.folder is not None:
            self.make_folder()
            return write_value(os.path.join(self.folder, name), data)
        view = memoryview(data)
        pieces = (
            self._request(
                "WRITE", name, size=len(view), offset=at, data=bytes(view[at : at + FRAME_BYTES])
            )
            for at in range(0, len(view), FRAME_BYTES)
        )
        collections.deque(self._replies_to(pieces), maxlen=0)

    def read(self, name: str, size: int) -> Buffer:
        if self.folder is not None:
            return read_value(os.path.join(self.folder, name), size)
        buffer = new_buffer(size)
        offsets = range(0, size, FRAME_BYTES)
        replies = self._replies_to(self._request("READ", name, offset=at) for at in offsets)
        view = memoryview(buffer)
        for at, reply in zip(offsets, replies, strict=True):
            view[at : at + FRAME_BYTES] = reply.data
        return buffer

    def holds(self, name: str, view: memoryview) -> bool:
        """Whether a value of this size can be seen from here to have this content."""
        if self.folder is None:
            return False
        piece: Buffer = bytearray(FRAME_BYTES)
        try:
            with open(os.path.join(self.folder, name), "rb") as file:
                for at in range(0, len(view), FRAME_BYTES):
                    del piece[file.readinto(piece) :]
                    if piece != view[at : at + FRAME_BYTES]:
                        return False
        except OSError:
            return False
        return True

    def remove(self, name: str) -> None:
        self._channel.send(self._request("REMOVE", name))

    def remove_results_of(self, job: int, task: int) -> None:
        self.remove(result_prefix(job, task))

    def remove_all(self) -> None:
        self._channel.call(self._request("REMOVE", ""))

    def _request(self, action: str, name: str, **fields: object) -> Message:
        return Request(
            value={"action": action, "owner": self.owner, "name": name.encode(), **fields}
        )

    def _replies_to(self, requests: Iterable[Message]) -> Iterator[Message]:
        under_way: collections.deque[Future[Message]] = collections.deque()
        for request in requests:
            under_way.append(self._channel.ask(request))
            if len(under_way) == MOST_PIECES_UNDER_WAY:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
