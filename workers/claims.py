"""Deciding whose runs to claim next, and how many."""

import asyncio
import math
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from threadwire.protocol.errors import Unavailable
from threadwire.protocol.ids import new_nonce
from threadwire.storage.keys import Shard
from threadwire.storage.queue import SUSPECT_MARK, Claim, Queue

MOST_AT_ONCE = 32


class Source(NamedTuple):
    """One tenant's waiting runs in one partition."""

    tenant: str
    shard: Shard
    suspect: bool


class Turns:
    """Tenants go in turn, so a backlog that fills every partition is still only one turn ahead of a single run."""

    def __init__(self) -> None:
        self._tenants: OrderedDict[str, OrderedDict[Source, None]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._tenants)

    def add(self, source: Source) -> None:
        self._tenants.setdefault(source.tenant, OrderedDict())[source] = None

    def take(self) -> Source:
        tenant, sources = self._tenants.popitem(last=False)
        source, _ = sources.popitem(last=False)
        if sources:
            self._tenants[tenant] = sources
        return source

    def give_back(self, tenant: str) -> None:
        """The tenant's turn found nothing, so it is next if it may have runs elsewhere."""
        if tenant in self._tenants:
            self._tenants.move_to_end(tenant, last=False)


class Claimer:
    def __init__(self, queue: Queue, agent_ids: list[str], slots: int, start: Callable[[Shard, Claim], None]) -> None:
        self._queue = queue
        self._lanes = agent_ids
        self._suspect_lanes = [agent_id + SUSPECT_MARK for agent_id in agent_ids]
        self._free = slots
        self._start = start
        self._turns = Turns()
        self._suspects = Turns()
        self._holds_suspect = False
        self._claiming: dict[Source, asyncio.Task[None]] = {}
        self._woken_meanwhile: set[Source] = set()
        self._unanswered: dict[Source, str] = {}
        self._closed = False

    def wake(self, shard: Shard, lane: str, tenant: str) -> None:
        """The tenant has runs waiting."""
        if (suspect := lane in self._suspect_lanes) or lane in self._lanes:
            self._line_up(Source(tenant, shard, suspect))
            self._dispatch()

    def reached(self, shard: Shard) -> None:
        """Repeat any claim whose reply an outage took, before the leases that it may have won lapse."""
        for source in self._unanswered:
            if source.shard == shard:
                self._line_up(source)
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

    def _line_up(self, source: Source) -> None:
        if source in self._claiming:
            self._woken_meanwhile.add(source)
        else:
            (self._suspects if source.suspect else self._turns).add(source)

    def _dispatch(self) -> None:
        while self._free > 0 and not self._closed:
            # One suspect at a time: if this worker dies too, there is no doubt about which run to blame.
            if self._suspects and not self._holds_suspect:
                self._holds_suspect = True
                self._begin(self._suspects.take(), 1)
            elif self._turns:
                share = math.ceil(self._free / len(self._turns))
                self._begin(self._turns.take(), min(share, MOST_AT_ONCE))
            else:
                return

    def _begin(self, source: Source, limit: int) -> None:
        self._free -= limit
        self._claiming[source] = asyncio.create_task(self._claim(source, limit))

    async def _claim(self, source: Source, limit: int) -> None:
        claims: list[Claim] = []
        more = False
        fence = self._unanswered.pop(source, None) or new_nonce()
        try:
            lanes = self._suspect_lanes if source.suspect else self._lanes
            claims, more = await self._queue.claim(source.shard, source.tenant, lanes, limit, fence)
        except Unavailable:
            self._unanswered[source] = fence
        finally:
            del self._claiming[source]
            self._free += limit - len(claims)
            if source.suspect and not claims:
                self._holds_suspect = False
        if more or source in self._woken_meanwhile:
            self._woken_meanwhile.discard(source)
            self._line_up(source)
        elif not claims:
            self._turns.give_back(source.tenant)
        for claim in claims:
            self._start(source.shard, claim)
        self._dispatch()
