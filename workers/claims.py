"""Deciding which partition to claim from next, and how much."""

import asyncio
import logging
from collections.abc import Callable

from threadwire.protocol.errors import Unavailable
from threadwire.protocol.ids import new_nonce
from threadwire.storage.keys import Shard
from threadwire.storage.queue import SUSPECT_MARK, Claim, Queue

logger = logging.getLogger(__name__)

MOST_AT_ONCE = 32


class Claimer:
    def __init__(self, queue: Queue, agent_ids: list[str], slots: int, start: Callable[[Shard, Claim], None]) -> None:
        self._queue = queue
        self._lanes = agent_ids
        self._suspect_lanes = [agent_id + SUSPECT_MARK for agent_id in agent_ids]
        self._free = slots
        self._start = start
        # Ordered sets. A tenant that has just begun to wait takes turns with the backlog instead of joining its end.
        self._fresh: dict[Shard, None] = {}
        self._backlog: dict[Shard, None] = {}
        # One entry a tenant, so that another's backlog over all the partitions puts only one turn ahead of it.
        self._newcomers: dict[str, Shard] = {}
        self._fresh_went_last = False
        self._suspects: dict[Shard, None] = {}
        self._holds_suspect = False
        self._claiming: dict[Shard, asyncio.Task[None]] = {}
        self._unanswered: dict[tuple[Shard, bool], str] = {}
        self._closed = False

    def wake(self, shard: Shard, lane: str, tenant: str | None = None) -> None:
        """Runs are waiting. `tenant` is given if it has just begun to."""
        if lane in self._suspect_lanes:
            self._suspects[shard] = None
        elif lane in self._lanes:
            (self._fresh if tenant else self._backlog)[shard] = None
            if tenant and self._free <= 0:
                self._newcomers.setdefault(tenant, shard)
        self._dispatch()

    def reached(self, shard: Shard) -> None:
        """Repeat any claim whose reply an outage took, before the leases that it may have won lapse."""
        for suspect, waiting in ((True, self._suspects), (False, self._backlog)):
            if (shard, suspect) in self._unanswered:
                waiting[shard] = None
                self._dispatch()

    def release(self, claim: Claim) -> None:
        self._free += 1
        self.acquit(claim)

    def acquit(self, claim: Claim) -> None:
        if claim.suspect:
            claim.suspect = self._holds_suspect = False
        self._dispatch()

    def close(self) -> list[asyncio.Task[None]]:
        """Claim no more. Returns the claims that are under way."""
        self._closed = True
        return list(self._claiming.values())

    def _dispatch(self) -> None:
        while self._free > 0 and not self._closed:
            # One suspect at a time: if this worker dies too, there is no doubt about which run to blame.
            if not self._holds_suspect and (shard := self._take(self._suspects)):
                self._holds_suspect = True
                self._begin(shard, 1, suspect=True)
            elif tenant := self._next_newcomer():
                self._fresh_went_last = True
                self._begin(self._newcomers.pop(tenant), 1, suspect=False, newcomer=tenant)
            elif shard := self._next_partition():
                self._begin(shard, min(self._free, MOST_AT_ONCE), suspect=False)
            else:
                return

    def _next_newcomer(self) -> str | None:
        if self._fresh_went_last and self._backlog:
            return None
        return next((tenant for tenant, shard in self._newcomers.items() if shard not in self._claiming), None)

    def _next_partition(self) -> Shard | None:
        for waiting in (self._backlog, self._fresh) if self._fresh_went_last else (self._fresh, self._backlog):
            if shard := self._take(waiting):
                self._fresh_went_last = waiting is self._fresh
                return shard
        return None

    def _take(self, waiting: dict[Shard, None]) -> Shard | None:
        for shard in waiting:
            if shard not in self._claiming:
                del waiting[shard]
                return shard
        return None

    def _begin(self, shard: Shard, limit: int, *, suspect: bool, newcomer: str | None = None) -> None:
        self._free -= limit
        self._claiming[shard] = asyncio.create_task(self._claim(shard, limit, suspect, newcomer))

    async def _claim(self, shard: Shard, limit: int, suspect: bool, newcomer: str | None) -> None:
        claims: list[Claim] = []
        fence = self._unanswered.pop((shard, suspect), None) or new_nonce()
        try:
            lanes = self._suspect_lanes if suspect else self._lanes
            claims, more = await self._queue.claim(shard, lanes, limit, fence, newcomer)
            if more:
                (self._suspects if suspect else self._backlog)[shard] = None
        except Unavailable:
            self._unanswered[shard, suspect] = fence
        finally:
            del self._claiming[shard]
            self._free += limit - len(claims)
            if suspect and not claims:
                self._holds_suspect = False
        for claim in claims:
            self._start(shard, claim)
        self._dispatch()
