"""One connection's subscriptions to a thread: every matching event once and in order, or notice of a gap.

A watcher that keeps up is written to as batches arrive, with no task of its own. One that does not holds only its
position, and reads the log at its client's pace.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

from gateway.caller import Caller
from gateway.streaming.delivery import Audience, Delivery, Presenter
from gateway.streaming.feed import Feed, Stretch
from gateway.streaming.outlet import Outlet
from gateway.streaming.replay import Opening, made_up_batch, plan_gap, plan_opening
from threadwire.protocol.commands import MAX_SUBSCRIPTIONS
from threadwire.protocol.errors import InvalidArgument, NoSuchSubscription, NoSuchThread
from threadwire.protocol.events import Batch, Cursor, Event
from threadwire.protocol.filters import Filter
from threadwire.storage.log import Page
from threadwire.storage.states import decode_checkpoint

logger = logging.getLogger(__name__)

WRITE_BYTES = 64 * 1024
BEGINNING = Cursor(0, "")

Acknowledge = Callable[[Opening, Page, int | None], Awaitable[None]]
"""Answers a subscription before its replay. The number is how many events that has, if they are all at hand."""


class Watcher:
    def __init__(
        self, caller: Caller, thread_id: str, outlet: Outlet, presenter: Presenter, run_id: str | None = None
    ) -> None:
        self.position = BEGINNING
        self.on_progress: Callable[[Batch], None] | None = None
        """Told of each batch that the watcher has passed, and of each gap."""
        self._hub = caller.services.hub
        self.feed: Feed = self._hub.join(caller.data, thread_id, self)
        self._outlet = outlet
        self._presenter = presenter
        self._run_id = run_id
        self._filters: dict[str, Filter] = {}
        self._audience = Audience(presenter, ())
        self._turn = asyncio.Lock()
        self._busy = 0
        self._behind = False
        self._deletion: Delivery | None = None
        self._catching_up: asyncio.Task[None] | None = None

    def close(self) -> None:
        self._filters.clear()
        self._hub.leave(self.feed, self)
        if self._catching_up:
            self._catching_up.cancel()

    async def subscribe(
        self, filters: dict[str, Filter], cursor: Cursor | None, acknowledge: Acknowledge, *, replay: bool = True
    ) -> None:
        """Add subscriptions, by id, and replay for them alone: from `cursor` or else the newest run."""
        async with self._taking_a_turn():
            if len(self._filters.keys() | filters.keys()) > MAX_SUBSCRIPTIONS:
                raise InvalidArgument(f"a connection may hold {MAX_SUBSCRIPTIONS} subscriptions")
            await self.feed.ready()
            page = await self.feed.snapshot(cursor)
            if self._filters:
                self.position = await self._send_log(self._audience, self.position, until=page.head)
            else:
                self.position, self._deletion = page.end, None
            opening = plan_opening(page, cursor) if replay else Opening(page.end)
            audience = Audience(self._presenter, filters.values(), self._run_id)
            at_hand = Stretch.of(page) if replay and not opening.missed else None
            await acknowledge(opening, page, self._count(audience, opening, page))

            await self._open(audience, opening, page)
            reached = await self._send_log(audience, opening.start, self.position.seq, opening.states_from, at_hand)
            if reached.seq > self.position.seq:
                self.position = reached
            self._set_filters(self._filters | filters)

    async def unsubscribe(self, subscription_id: str) -> None:
        async with self._taking_a_turn():
            if subscription_id not in self._filters:
                raise NoSuchSubscription(subscription_id)
            self._set_filters({key: wanted for key, wanted in self._filters.items() if key != subscription_id})

    async def settled(self) -> None:
        """Return once the catching up that is under way has moved `position`."""
        async with self._taking_a_turn():
            pass

    def offer(self, delivery: Delivery) -> bool:
        batch = delivery.batch
        if batch.deletes_thread:
            self._deletion = delivery
        elif self._busy:
            pass
        elif not self._filters or batch.last <= self.position.seq:
            return True
        elif (
            batch.first == self.position.seq + 1
            and batch.previous_nonce == self.position.nonce
            and self._outlet.writable
            and not delivery.needs_expanding(self._audience)
        ):
            self._outlet.write(delivery.render(self._audience))
            self.position = delivery.end
            if self.on_progress:
                self.on_progress(batch)
            return True
        self.fall_behind()
        return False

    def fall_behind(self) -> None:
        self._behind = True
        if not self._busy and self._filters:
            self._busy += 1
            self._catching_up = asyncio.create_task(self._catch_up())

    async def _catch_up(self) -> None:
        try:
            async with self._turn:
                self._behind = False
                if self._deletion:
                    await self._send_deletion(self._deletion)
                self.position = await self._send_log(self._audience, self.position)
        except Exception:  # A client that reconnects loses nothing; one left on a broken watcher would.
            logger.exception("Dropping a stream that could not be served")
            self._filters.clear()
            self._outlet.abort()
        finally:
            self._catching_up = None
            self._rest()

    @contextlib.asynccontextmanager
    async def _taking_a_turn(self) -> AsyncIterator[None]:
        self._busy += 1
        try:
            async with self._turn:
                yield
        finally:
            self._rest()

    def _rest(self) -> None:
        self._busy -= 1
        if self._behind:
            self.fall_behind()

    def _set_filters(self, filters: dict[str, Filter]) -> None:
        self._filters = filters
        self._audience = Audience(self._presenter, filters.values(), self._run_id)

    async def _send_log(
        self,
        audience: Audience,
        cursor: Cursor,
        until: int | None = None,
        states_from: int = 0,
        stretch: Stretch | None = None,
    ) -> Cursor:
        """Send what follows `cursor`, up to `until` or the head. Returns the position reached."""
        while until is None or cursor.seq < until:
            await self._outlet.drain()
            deliveries, page = stretch or await self.feed.read(cursor)
            stretch = None
            if not page.covers(cursor):
                page = await self.feed.patiently(lambda: self.feed.snapshot(cursor))  # noqa: B023
                opening = plan_gap(page, cursor)
                await self._open(audience, opening, page)
                cursor, until = opening.start, until and min(until, page.head)
                continue
            for delivery in deliveries:
                if not delivery.batch.continues(cursor) or (until is not None and cursor.seq >= until):
                    break
                await self.send(audience, delivery, cursor.seq, states_from)
                cursor = delivery.end
            if cursor.seq >= page.head:
                return page.end
        return cursor

    async def send(self, audience: Audience, delivery: Delivery, after: int = 0, states_from: int = 0) -> None:
        """Write a batch that `offer` did not."""
        batch = delivery.batch
        if after < batch.first and not delivery.needs_expanding(audience):
            await self._write(delivery.render(audience))
        else:
            await self._send_events(batch, audience.select(batch, after, states_from))
        if self.on_progress:
            self.on_progress(batch)

    async def _send_events(self, batch: Batch, events: Iterable[tuple[int, Event]]) -> None:
        """One by one, expanding each state only when the client has room for it."""
        frames = bytearray()
        for seq, event in events:
            try:
                if event.refers_to_state:
                    checkpoint = decode_checkpoint(event.data)
                    state = await self.feed.state(batch.generation, checkpoint, self._presenter.dialect)
                    event = Event("values", (), state, verbatim=True)
                elif event.refers_to_messages:
                    data = await self.feed.expand(batch.generation, event.data)
                    event = Event(event.channel, event.namespace, data, event.node)
            except NoSuchThread:
                continue  # Word of the deletion follows.
            frames += self._presenter.present(batch, seq, event)
            if len(frames) > WRITE_BYTES:
                await self._write(bytes(frames))
                frames.clear()
        await self._write(bytes(frames))

    async def _write(self, frames: bytes) -> None:
        if not self._outlet.writable:
            await self._outlet.drain()
        self._outlet.write(frames)

    async def _open(self, audience: Audience, opening: Opening, page: Page) -> None:
        self._hub.gaps += bool(opening.missed)
        if opening.events:
            batch = made_up_batch(page, opening.events)
            await self._send_events(batch, [(0, event) for event in _told(audience, opening)])
            if self.on_progress:
                self.on_progress(batch)

    async def _send_deletion(self, deletion: Delivery) -> None:
        """Whatever the filter, and whatever was not read in time, the client is told. A new thread starts from 0."""
        self._deletion = None
        batch = deletion.batch
        events = [
            (seq, event)
            for seq, event in batch.numbered()
            if event.channel.startswith("custom:") or self._audience.wants(event)
        ]
        await self._send_events(batch, events)
        self.position = BEGINNING
        if self.on_progress:
            self.on_progress(batch)

    def _count(self, audience: Audience, opening: Opening, page: Page) -> int | None:
        start, until = opening.start.seq, self.position.seq
        if start < until and not (page.batches and page.batches[-1].last == until):
            return None
        replayed = [event for batch in page.batches for _, event in audience.select(batch, start, opening.states_from)]
        return sum(event.count for event in replayed) + len(_told(audience, opening))


def watch(caller: Caller, thread_id: str, outlet: Outlet, presenter: Presenter, run_id: str | None = None) -> Watcher:
    return (presenter.dialect.watcher or Watcher)(caller, thread_id, outlet, presenter, run_id)


def _told(audience: Audience, opening: Opening) -> list[Event]:
    return [event for event in opening.events if opening.missed or audience.wants(event)]
