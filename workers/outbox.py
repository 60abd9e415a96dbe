"""What an attempt has yet to write.

One batch is in flight at a time. A lone token leaves at once; whatever comes while it is away leaves together.
"""

import asyncio
from collections import Counter
from typing import Any

import msgspec

from threadwire.protocol.codec import encode
from threadwire.protocol.events import Event
from threadwire.storage.queue import AttemptWriter
from threadwire.storage.scripts import Blobs
from threadwire.storage.states import StateChanges

# Small enough that a full batch of tokens is still published inline.
FULL_BYTES = 48 * 1024
EVENT_OVERHEAD_BYTES = 80


class Outbox:
    def __init__(self, writer: AttemptWriter, states: StateChanges) -> None:
        self.full = False
        self._writer = writer
        self._states = states
        self._events: list[Event] = []
        self._count = 0
        self._bytes = 0
        self._hold_seconds = 0.0
        self._extras: dict[str, Any] = {}
        self._wanted = asyncio.Event()
        self._taken: asyncio.Future[None] | None = None
        self._written: asyncio.Future[None] | None = None
        self._sender = asyncio.create_task(self._send_batches())

    @property
    def stopped(self) -> asyncio.Future[None]:
        """Fails, with `Fenced` as a rule, once nothing more can be written."""
        return self._sender

    def add(self, event: Event) -> int:
        """Returns the event's number within its batch."""
        self._events.append(event)
        self._count += 1
        self._bytes += len(event.data) + EVENT_OVERHEAD_BYTES
        self.full = self._bytes >= FULL_BYTES
        self._wanted.set()
        return self._count

    def add_piece(self, template: Event, piece: msgspec.Raw) -> None:
        """Add a token. It shares an entry with the one before, if that was of the same `template`."""
        if self._events and (last := self._events[-1]).data is template.data and last.pieces:
            last.pieces.append(piece)
            self._count += 1
        else:
            self.add(msgspec.structs.replace(template, pieces=[piece]))
        self._bytes += len(piece) + EVENT_OVERHEAD_BYTES
        self.full = self._bytes >= FULL_BYTES

    def set(self, **arguments: Any) -> None:
        """Give the next batch these arguments of commit.lua."""
        self._extras.update(arguments)
        self._wanted.set()

    def merge(self, name: str, empty: Any) -> Any:
        """The next batch's collection of that name, for the caller to add to."""
        self._wanted.set()
        return self._extras.setdefault(name, empty)

    def hold(self, seconds: float) -> None:
        """Delay what is left to write. It stays one batch, so a run's last state is still stored with its end."""
        self._hold_seconds = seconds

    async def make_room(self) -> None:
        if self.full:
            self._taken = self._taken or asyncio.get_running_loop().create_future()
            await self._await_sender(self._taken)

    async def flush(self) -> None:
        """Return once all so far is stored, under a fence that held at that moment."""
        self._written = self._written or asyncio.get_running_loop().create_future()
        self._wanted.set()
        await self._await_sender(self._written)

    async def _await_sender(self, signal: asyncio.Future[None]) -> None:
        await asyncio.wait([signal, self._sender], return_when=asyncio.FIRST_COMPLETED)
        if not signal.done():
            self._sender.result()

    async def _send_batches(self) -> None:
        while await self._wanted.wait():
            if self._hold_seconds > 0:
                await asyncio.sleep(self._hold_seconds)
            self._wanted.clear()
            taken, written, self._taken, self._written = self._taken, self._written, None, None
            events, count, extras = self._events, self._count, self._extras | self._states.take()
            self._events, self._count, self._extras, self._bytes, self.full = [], 0, {}, 0, False
            if extras:
                _pack_collections(extras)
            if taken:
                taken.set_result(None)
            await self._writer.write(encode(events)[1:-1], count, **extras)
            if written:
                written.set_result(None)


def _pack_collections(batch: dict[str, Any]) -> None:
    for name, value in batch.items():
        if name in ("records", "scratch"):
            batch[name] = Blobs(part for field, stored in value.items() for part in (field.encode(), stored))
        elif name == "tree":
            batch[name] = encode(list(value.values()))
        elif name == "closers":
            batch[name] = b"%d %b" % (len(value), encode(list(value.values()))[1:-1])
        elif isinstance(value, Counter):
            batch[name] = dict(value)
