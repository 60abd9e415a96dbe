"""Carries events from tools that run side by side to the one generator that yields them."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncGenerator

from threadwire.agents.events import Event

BACKLOG = 256


class Relay:
    def __init__(self, senders: int) -> None:
        self._senders = senders
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._queue: deque[tuple[Event, asyncio.Future[None] | None]] = deque()
        self._ready = asyncio.Event()
        self._closed = False

    def post(self, event: Event) -> None:
        """Queue an event without waiting, from any thread."""
        if self._closed:
            return
        if threading.get_ident() != self._thread:
            self._loop.call_soon_threadsafe(self.post, event)
            return
        self._queue.append((event, None))
        self._ready.set()

    async def send(self, event: Event, *, confirm: bool) -> None:
        """Queue an event. With `confirm`, or behind a backlog, wait until the consumer has dealt with it."""
        if not confirm and len(self._queue) < BACKLOG:
            self.post(event)
            return
        handled = self._loop.create_future()
        self._queue.append((event, handled))
        self._ready.set()
        await handled

    def sender_done(self) -> None:
        self._senders -= 1
        self._ready.set()

    async def events(self) -> AsyncGenerator[Event, None]:
        """Everything sent, until the last sender is done."""
        try:
            while self._queue or self._senders:
                if not self._queue:
                    self._ready.clear()
                    await self._ready.wait()
                    continue
                event, handled = self._queue.popleft()
                yield event
                if handled is not None and not handled.done():
                    handled.set_result(None)
        finally:
            # A sync tool cannot be stopped, and may go on posting after its run was cancelled.
            self._closed = True
