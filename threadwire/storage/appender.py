"""Appending many runs' events to their logs in one script. Most of a lone token's cost would be the script's own."""

import asyncio
import contextlib
import contextvars
from collections import deque

from threadwire.storage.keys import Shard
from threadwire.storage.partitions import Partitions
from threadwire.storage.scripts import Blobs, Script

# These keep a script to a few milliseconds.
MOST_BATCHES = 256
MOST_BYTES = 256 * 1024
# With many runs trickling, calls made back to back would take all the CPU that is spare. They are spaced out instead.
CROWD = 4
SMALL_BYTES = 1024
CROWDED_SECONDS = 0.003

_APPEND = Script("append")

Append = tuple[bytes, bytes, bytes, bytes, bytes, bytes, bytes, bytes]
"""The arguments of `append` in lua/append.lua. The last is the events."""


class Appender:
    """For the partitions that one script may touch. One call is away at a time, and what comes meanwhile goes next."""

    def __init__(self, partitions: Partitions, shard: Shard) -> None:
        self._partitions = partitions
        self._shard = shard
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[tuple[Append, asyncio.Future[int | None]]] = deque()
        self._sender: asyncio.Task[None] | None = None

    def append(self, append: Append) -> asyncio.Future[int | None]:
        """The log's new head, or None if lua/commit.lua must settle what becomes of the batch."""
        head = self._loop.create_future()
        self._waiting.append((append, head))
        if not self._sender:
            # It serves every run, so it is not logged or traced as this one's work.
            self._sender = self._loop.create_task(self._send_all(), context=contextvars.Context())
        return head

    async def _send_all(self) -> None:
        while self._waiting:
            began = self._loop.time()
            is_crowded = await self._send_some()
            # Even without a pause this lets those who were answered add more, or they would sit out a round trip.
            await asyncio.sleep(began + CROWDED_SECONDS - self._loop.time() if is_crowded else 0)
        self._sender = None

    async def _send_some(self) -> bool:
        """Returns whether the call was made of many small batches."""
        appends, size = Blobs(), 0
        awaited: list[asyncio.Future[int | None]] = []
        while self._waiting and len(awaited) < MOST_BATCHES and size < MOST_BYTES:
            append, future = self._waiting.popleft()
            appends += append
            awaited.append(future)
            size += len(append[-1])
        heads = [None] * len(awaited)
        # Whatever goes wrong, each run meets it again in commit.lua, where it is that run's alone.
        with contextlib.suppress(Exception):
            heads = await self._partitions.run(_APPEND, self._shard, appends=appends)
        for future, head in zip(awaited, heads, strict=True):
            if not future.done():
                future.set_result(head)
        return len(awaited) >= CROWD and size < len(awaited) * SMALL_BYTES
