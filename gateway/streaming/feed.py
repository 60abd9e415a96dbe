"""One watched thread: its subscription, and the reads that its followers share.

Pub/sub is only the fast path. A follower that meets anything but the very next batch reads the log instead.
"""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol, TypeVar

import msgspec

from gateway.dialect import Dialect
from gateway.streaming.delivery import Delivery
from threadwire.protocol.codec import encode
from threadwire.protocol.errors import Unavailable
from threadwire.protocol.events import Batch, Cursor
from threadwire.protocol.state import Checkpoint
from threadwire.storage import TenantStorage
from threadwire.storage.log import Page, decode_batch
from threadwire.storage.storage import PATIENCE_SECONDS

RECENT_BYTES = 512 * 1024
ENVELOPE_BYTES = 256
PATIENT_WAITS = 30
# A replay may expand hundreds of states without waiting for anything, so others get a turn after each such one.
LARGE_STATE_BYTES = 64 * 1024

T = TypeVar("T")


class Follower(Protocol):
    def offer(self, delivery: Delivery) -> bool:
        """Take a live batch. False means that the follower is behind and will come back for it."""

    def fall_behind(self) -> None:
        """Something may have been appended that was not offered."""


class Stretch(NamedTuple):
    """Some of the log, read from a cursor."""

    deliveries: list[Delivery]
    page: Page

    @classmethod
    def of(cls, page: Page) -> "Stretch":
        return cls(list(map(Delivery, page.batches)), page)


class Feed:
    def __init__(
        self, data: TenantStorage, thread_id: str, stirred: set["Feed"], sample: Callable[[Batch], None] | None
    ) -> None:
        self.followers: dict[Follower, None] = {}
        self.log = data.log(thread_id)
        self.thread_id = thread_id
        self.data = data
        self._stirred = stirred
        self._sample = sample
        self._listening = asyncio.create_task(self.log.listen(self))
        self._newest: Cursor | None = None
        self._recent: list[Delivery] = []
        self._recent_bytes = 0
        self._reads: dict[int, asyncio.Task[Stretch]] = {}
        self._states: _States | None = None
        self._expects_more = False
        self._silent_sweeps = 0

    async def ready(self) -> None:
        """Listen before reading: the other order loses what is appended in between, while this only repeats it."""
        # Patience is spent in many waits, so that a few slow turns of a busy loop do not pass for an outage.
        for _ in range(PATIENT_WAITS):
            if self._listening.done():
                return
            await asyncio.wait([self._listening], timeout=PATIENCE_SECONDS / PATIENT_WAITS)
        raise Unavailable

    def close(self) -> None:
        self._listening.cancel()
        self.log.ignore(self)
        self._stirred.discard(self)

    def on_message(self, payload: bytes) -> None:
        batch = decode_batch(payload)
        if self.data.scope.user not in (None, batch.owner):
            return
        sample = self._sample if self._silent_sweeps or not self._newest else None
        in_order = not self._newest or batch.continues(self._newest)
        self._newest = None if batch.deletes_thread else batch.end
        self._silent_sweeps = 0
        self.expect_more(batch.run_id not in batch.ended_runs and bool(batch.run_id))
        if batch.events is None or not in_order:
            self._recheck()
        if batch.events is None:
            return
        # A read that began before this batch would not show it, so nobody may join one now.
        self._reads.clear()
        delivery = Delivery(batch)
        self._recent.append(delivery)
        self._recent_bytes += len(payload) + (batch.last - batch.first) * ENVELOPE_BYTES
        taken = [follower.offer(delivery) for follower in tuple(self.followers)]
        if sample:
            sample(batch)
        if all(taken) or batch.deletes_thread or self._recent_bytes > RECENT_BYTES:
            self._forget_recent()

    def on_resubscribed(self) -> None:
        # After a failover, the same positions in the pools may hold something else.
        self._states = None
        self._recheck()

    def expect_more(self, expected: bool = True) -> None:
        self._expects_more = expected
        self._stirred.add(self)

    def sweep(self) -> None:
        """Called now and then. Nothing but a look at the head reveals that a run's last message was lost."""
        self._silent_sweeps += 1
        if self._silent_sweeps < 2:
            return
        self._forget_recent()
        self._states = None
        if not self._expects_more:
            self._stirred.discard(self)
        elif self._silent_sweeps in (2, 4) or self._silent_sweeps % 10 == 0:
            self._recheck()

    async def read(self, cursor: Cursor) -> Stretch:
        """What follows `cursor`, from memory if it was offered a moment ago. Waits out an outage."""
        if self._recent:
            newest = self._recent[-1].batch
            later = [delivery for delivery in self._recent if delivery.batch.last > cursor.seq]
            page = Page(batches=[delivery.batch for delivery in later], head=newest.last, nonce=newest.nonce)
            if page.covers(cursor):
                return Stretch(later, page)
        if not (reading := self._reads.get(cursor.seq)):
            reading = self._reads[cursor.seq] = asyncio.create_task(self._read_shared(cursor.seq))
        return await asyncio.shield(reading)

    async def snapshot(self, cursor: Cursor | None) -> Page:
        """What follows `cursor`, or the newest run's start, together with the thread's state."""
        page = await self.log.read(cursor.seq if cursor else None, with_state=True)
        if page.active:
            self.expect_more()
        return page

    async def state(self, generation: str, checkpoint: Checkpoint, dialect: Dialect) -> msgspec.Raw:
        return await self._states_of(generation).expand(checkpoint, dialect)

    async def expand(self, generation: str, data: msgspec.Raw) -> msgspec.Raw:
        """An event's data, with the messages that it refers to."""
        reader = self._states_of(generation).reader
        return msgspec.Raw(await self.patiently(lambda: reader.expand(bytes(data))))

    def _states_of(self, generation: str) -> "_States":
        if not self._states or self._states.reader.generation != generation:
            self._states = _States(self, generation)
        self._stirred.add(self)
        return self._states

    async def patiently(self, read: Callable[[], Awaitable[T]]) -> T:
        """Wait out an outage, for as long as anybody is following."""
        while True:
            try:
                return await read()
            except Unavailable:
                if not self.followers:
                    raise asyncio.CancelledError from None

    async def _read_shared(self, after: int) -> Stretch:
        try:
            page = await self.patiently(lambda: self.log.read(after))
        finally:
            if self._reads.get(after) is asyncio.current_task():
                del self._reads[after]
        self.expect_more(page.active)
        return Stretch.of(page)

    def _recheck(self) -> None:
        self._reads.clear()
        self._forget_recent()
        for follower in tuple(self.followers):
            follower.fall_behind()

    def _forget_recent(self) -> None:
        self._recent.clear()
        self._recent_bytes = 0


class _States:
    """Expands a thread's states for all its followers, reading and respelling each message once."""

    def __init__(self, feed: Feed, generation: str) -> None:
        self.reader = feed.data.threads.reader(feed.thread_id, generation)
        self._feed = feed
        self._lock = asyncio.Lock()
        self._respellers: dict[str, Callable[[bytes], bytes] | None] = {}
        self._latest: dict[str, tuple[Checkpoint, msgspec.Raw]] = {}

    async def expand(self, checkpoint: Checkpoint, dialect: Dialect) -> msgspec.Raw:
        async with self._lock:
            name = dialect.name
            if name not in self._latest or self._latest[name][0] != checkpoint:
                if name not in self._respellers:
                    self._respellers[name] = dialect.respell_message and functools.cache(dialect.respell_message)
                state = await self._feed.patiently(lambda: self.reader.read(checkpoint))
                self._latest[name] = checkpoint, msgspec.Raw(encode(state.raw(self._respellers[name])))
                if len(self._latest[name][1]) > LARGE_STATE_BYTES:
                    await asyncio.sleep(0)
            return self._latest[name][1]
