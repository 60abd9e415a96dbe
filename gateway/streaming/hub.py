"""The feeds of all the threads that this gateway's clients are watching."""

import asyncio
from collections.abc import Callable

from gateway.streaming.feed import Feed, Follower
from threadwire.protocol.events import Batch
from threadwire.protocol.ids import Scope
from threadwire.storage import TenantStorage

SWEEP_SECONDS = 1.0


class Hub:
    def __init__(self, sample: Callable[[Batch], None] | None = None) -> None:
        """`sample` is shown a thread's first live batch, and then about one a second, once it has been delivered."""
        self.gaps = 0
        self._sample = sample
        self._feeds: dict[tuple[Scope, str], Feed] = {}
        # Only feeds with a run in progress or something cached are swept, so idle sockets cost no CPU.
        self._stirred: set[Feed] = set()

    @property
    def size(self) -> int:
        return len(self._feeds)

    def join(self, data: TenantStorage, thread_id: str, follower: Follower) -> Feed:
        if not (feed := self._feeds.get((data.scope, thread_id))):
            feed = self._feeds[data.scope, thread_id] = Feed(data, thread_id, self._stirred, self._sample)
        feed.followers[follower] = None
        return feed

    def leave(self, feed: Feed, follower: Follower) -> None:
        del feed.followers[follower]
        if not feed.followers:
            del self._feeds[feed.data.scope, feed.thread_id]
            feed.close()

    async def keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            for feed in tuple(self._stirred):
                if feed.followers:
                    feed.sweep()
                else:
                    self._stirred.discard(feed)
