"""Holding tenants to their quotas, across all processes. A quota that is not set costs nothing.

No counter here can drift. Runs, tokens and bytes are read from the data itself, and the rest lapses unless renewed.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from cachetools import FIFOCache

from threadwire.protocol.errors import OverQuota, Unavailable
from threadwire.protocol.ids import new_nonce
from threadwire.protocol.tenants import Tenant
from threadwire.storage.flights import Flights
from threadwire.storage.keys import KeySpace
from threadwire.storage.scripts import Script
from threadwire.storage.tenants.usage import Meters, Reading
from threadwire.storage.transport.connections import Connections

LAPSE_SECONDS = 6
READING_SECONDS = 1
# How long a reading serves a tenant that is using less than half of its stored bytes.
ROOMY_READING_SECONDS = 10
# What even an empty request may come to once it is stored and indexed.
WRITE_BYTES = 2048
TENANTS_KEPT = 50_000

_TAKE_REQUESTS = Script("take_requests")
_COUNT_CONNECTIONS = Script("count_connections")
_LINE_UP = Script("line_up")


@dataclass(slots=True)
class _Requests:
    per_minute: int
    in_hand: int = 0
    waiting: int = 0
    next_at: float = 0


@dataclass(slots=True)
class _Tally:
    reading: Reading = Reading(0, 0, 0)  # noqa: RUF009
    read_at: float = float("-inf")
    written: int = 0
    """Bytes that this process has stored since the reading."""
    writing: int = 0
    spent: int = 0
    """Tokens that this process's runs have reported since the reading."""

    @property
    def age(self) -> float:
        return time.monotonic() - self.read_at

    @property
    def stored_bytes(self) -> int:
        return self.reading.stored_bytes + self.written + self.writing

    def vouches_for(self, size: int, limit: int) -> bool:
        """Whether `size` more bytes fit, without a new reading."""
        expected = self.stored_bytes + size
        return expected <= limit and self.age <= (READING_SECONDS if expected > limit / 2 else ROOMY_READING_SECONDS)


class QuotaKeeper:
    def __init__(self, redis: Connections, keys: KeySpace, meters: Meters) -> None:
        self._redis = redis
        self._keys = keys
        self._meters = meters
        self._id = new_nonce()
        self._requests: FIFOCache[str, _Requests] = FIFOCache(TENANTS_KEPT)
        self._tallies: FIFOCache[str, _Tally] = FIFOCache(TENANTS_KEPT)
        self._connections: Counter[str] = Counter()
        self._flights: Flights[None] = Flights()

    async def take_request(self, tenant: Tenant) -> None:
        if (per_minute := tenant.quotas.requests_per_minute) is None:
            return
        requests = self._requests.get(tenant.name)
        if not requests or requests.per_minute != per_minute:
            requests = self._requests[tenant.name] = _Requests(per_minute)
        requests.waiting += 1
        try:
            while not requests.in_hand:
                if (wait := requests.next_at - time.monotonic()) > 0:
                    raise OverQuota(f"this tenant may make {per_minute} requests a minute", wait)
                await self._flights.share(("requests", tenant.name), lambda: self._draw(tenant.name, requests))
        finally:
            requests.waiting -= 1
        requests.in_hand -= 1

    @contextlib.asynccontextmanager
    async def connected(self, tenant: Tenant) -> AsyncIterator[None]:
        name, limit = tenant.name, tenant.quotas.connections
        # Counted with or without a limit, since one may be set while the connection is open.
        self._connections[name] += 1
        try:
            if limit is not None and (self._connections[name] > limit or not await self._count(name, limit)):
                raise OverQuota(f"this tenant may have {limit} open connections", 1)
            yield
        finally:
            self._connections[name] -= 1
            if not self._connections[name]:
                del self._connections[name]
            if limit is not None:
                with contextlib.suppress(Unavailable):
                    await self._flights.share(("connections", name), lambda: self._report_closed(name))

    async def renew_connections(self, find_tenant: Callable[[str], Awaitable[Tenant | None]]) -> None:
        """Call it well within every `LAPSE_SECONDS`."""
        tenants = [await find_tenant(name) for name in list(self._connections)]
        await asyncio.gather(*(self._count(one.name) for one in tenants if one and one.quotas.connections is not None))

    @contextlib.asynccontextmanager
    async def storing(self, tenant: Tenant, size: int) -> AsyncIterator[None]:
        """Surrounds a write of about `size` bytes."""
        if (limit := tenant.quotas.stored_bytes) is None:
            yield
            return
        tally, size = self._tally(tenant), size + WRITE_BYTES
        if not tally.vouches_for(size, limit):
            await self._read(tenant, tally)
            if tally.stored_bytes + size > limit:
                raise _no_room(limit, tally.stored_bytes, f"{size} more")
        tally.writing += size
        try:
            yield
        finally:
            tally.writing -= size
            tally.written += size

    async def count_stored(self, tenant: Tenant, size: int) -> OverQuota | None:
        """A run has stored up to `size` bytes. Returns the refusal if the tenant is now over its quota."""
        if (limit := tenant.quotas.stored_bytes) is None:
            return None
        tally = self._tally(tenant)
        tally.written += size
        if not tally.vouches_for(0, limit):
            await self._read(tenant, tally)
        held = tally.reading.stored_bytes
        return _no_room(limit, held, "more") if held > limit else None

    async def count_tokens(self, tenant: Tenant, tokens: int) -> OverQuota | None:
        """A run has reported `tokens`. Returns the refusal if the tenant has none left."""
        if (limit := tenant.quotas.tokens_per_day) is None:
            return None
        tally = self._tally(tenant)
        tally.spent += tokens
        if tally.age > READING_SECONDS or (tokens and tally.reading.tokens_today + tally.spent >= limit):
            await self._read(tenant, tally)
        if tally.reading.tokens_today < limit:
            return None
        return OverQuota(f"this tenant has used its {limit} model tokens for today (UTC)", 86400 - time.time() % 86400)

    @contextlib.asynccontextmanager
    async def starting_run(self, tenant: Tenant) -> AsyncIterator[None]:
        """Surrounds the acceptance of a run."""
        if refusal := await self.count_tokens(tenant, 0):
            raise refusal
        if (limit := tenant.quotas.unfinished_runs) is None:
            yield
            return
        shard, place = self._keys.shard("quotas", tenant.name), new_nonce()
        try:
            await self._await_turn(tenant.name, place, limit)
            yield
        finally:
            with contextlib.suppress(Unavailable):
                await self._redis.call(shard, "ZREM", shard.prefix + "starting", place)

    async def _await_turn(self, name: str, place: str, limit: int) -> None:
        # Runs lie in many partitions, so no one script can count and add them. But a run that was let in earlier is
        # either still ahead in the line or, by the time that the meter is read, in an index.
        pause = 0.005
        while True:
            ahead = await self._run(_LINE_UP, name, place=place, lasts_ms=LAPSE_SECONDS * 1000)
            unfinished = (await self._meters.read(name)).unfinished_runs
            if unfinished >= limit:
                raise OverQuota(f"this tenant may have {limit} unfinished runs", 1)
            if unfinished + ahead < limit:
                return
            await asyncio.sleep(pause := min(pause * 2, 0.25))

    async def _draw(self, name: str, requests: _Requests) -> None:
        # A tenth of a second's worth at a time, so a busy tenant costs ten round trips a second.
        wanted = max(requests.waiting, requests.per_minute // 600, 1)
        taken, wait_ms = await self._run(_TAKE_REQUESTS, name, per_minute=requests.per_minute, wanted=wanted)
        requests.in_hand += taken
        requests.next_at = time.monotonic() + wait_ms / 1000

    async def _report_closed(self, name: str) -> None:
        reported = None
        while reported is None or self._connections[name] < reported:
            reported = self._connections[name]
            await self._count(name)

    async def _count(self, name: str, limit: int | None = None) -> Any:
        count, lasts_ms = self._connections[name], LAPSE_SECONDS * 1000
        return await self._run(_COUNT_CONNECTIONS, name, gateway=self._id, count=count, limit=limit, lasts_ms=lasts_ms)

    def _tally(self, tenant: Tenant) -> _Tally:
        return self._tallies.get(tenant.name) or self._tallies.setdefault(tenant.name, _Tally())

    async def _read(self, tenant: Tenant, tally: _Tally) -> None:
        async def read() -> None:
            written, spent = tally.written, tally.spent
            tally.reading = await self._meters.read(tenant.name)
            tally.read_at = time.monotonic()
            tally.written -= written
            tally.spent -= spent

        await self._flights.share(("meter", tenant.name), read)

    def _run(self, script: Script, name: str, **arguments: Any) -> Awaitable[Any]:
        return self._redis.run(script, self._keys.shard("quotas", name), **arguments)


def _no_room(limit: int, held: int, wanted: str) -> OverQuota:
    return OverQuota(
        f"this tenant may store {limit} bytes and holds {held}, which leaves no room for {wanted}; "
        "delete threads or store items, or have the quota raised",
        60,
    )
