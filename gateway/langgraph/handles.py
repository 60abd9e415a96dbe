"""Serving the watcher of a Python SDK handle, which takes the first ending that it hears for that of its own run.

A handle opens its watcher and starts its run on different connections, which arrive in either order and share no id.
So a watcher that finds a finished run may be late for its own, or early for the next. It can be late only for a run
that is still awaited: one that a handle started, and of which no watcher has heard.
"""

import asyncio
import contextlib

from gateway.streaming.delivery import Audience, Delivery
from gateway.streaming.watcher import Acknowledge, Watcher
from threadwire.protocol.errors import Unavailable
from threadwire.protocol.events import Batch, Cursor
from threadwire.protocol.filters import Filter

ENDINGS = Filter(("lifecycle", "input"))
HEAD_START_SECONDS = 0.1
HOLD_TIMES_LATENESS = 10
LONGEST_HOLD_SECONDS = 10


class HandleWatcher(Watcher):
    _watches_for_endings = False

    async def subscribe(
        self, filters: dict[str, Filter], cursor: Cursor | None, acknowledge: Acknowledge, *, replay: bool = True
    ) -> None:
        self._watches_for_endings |= ENDINGS in filters.values()
        if cursor or not replay or ENDINGS not in filters.values():
            await super().subscribe(filters, cursor, acknowledge, replay=replay)
            return
        await self.feed.ready()
        page = await self.feed.snapshot(None)
        if page.awaited_ms is not None:
            await self.feed.log.mark_watched(page.run_id)
        is_over = not (page.active or page.interrupts)
        await super().subscribe(filters, page.end if is_over else None, acknowledge)
        if is_over and page.awaited_ms is not None:
            # Whoever started that run may have left. The later this watcher is, the likelier that its own is to come.
            await asyncio.sleep(min(page.awaited_ms / 1000 * HOLD_TIMES_LATENESS, LONGEST_HOLD_SECONDS))
            if self.position == page.end and filters.keys() <= self._filters.keys():
                await super().subscribe(filters, None, _acknowledged_already)

    def offer(self, delivery: Delivery) -> bool:
        if self._watches_for_endings and _has_lifecycle(delivery.batch) and not delivery.batch.deletes_thread:
            self.fall_behind()  # It is for `send`.
            return False
        return super().offer(delivery)

    async def send(self, audience: Audience, delivery: Delivery, after: int = 0, states_from: int = 0) -> None:
        batch = delivery.batch
        if self._watches_for_endings and _has_lifecycle(batch) and not batch.ended_runs:
            # The run's end waits behind this, since the handle's user may open the next as soon as it has heard that.
            with contextlib.suppress(Unavailable):
                await self.feed.log.mark_watched(batch.run_id)
        elif self._watches_for_endings and any(event.channel == "input" for event in batch.events or ()):
            # At a question the handle stops reading its other connection, which therefore needs a head start.
            await asyncio.sleep(HEAD_START_SECONDS)
        await super().send(audience, delivery, after, states_from)


async def _acknowledged_already(*_: object) -> None:
    pass


def _has_lifecycle(batch: Batch) -> bool:
    return any(event.channel == "lifecycle" and not event.namespace for event in batch.events or ())
