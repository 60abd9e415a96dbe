"""The run queue as workers see it: claims, heartbeats, and the fenced writes of an attempt."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import Any
from urllib.parse import unquote

import msgspec

from threadwire.protocol.ids import Scope
from threadwire.protocol.runs import RunRecord, RunSpec
from threadwire.protocol.state import Interrupt
from threadwire.protocol.threads import ThreadRecord
from threadwire.settings import Settings
from threadwire.storage.appender import Appender
from threadwire.storage.keys import Shard
from threadwire.storage.partitions import Partitions
from threadwire.storage.runs import decode_run
from threadwire.storage.scripts import Blobs, Script
from threadwire.storage.transport.pubsub import Listener, PubSub

SUSPECT_MARK = "\0"
"""Follows an agent's id in the name of the lane for its runs that keep crashing workers."""

_CLAIM = Script("claim")
_TICK = Script("tick")
_COMMIT = Script("commit")
_READ_INJECTED = Script("read_injected")

Meter = Callable[[int, int], Awaitable[None]]
"""Told of the bytes saved and the model tokens reported by each batch that holds more than events, but for the last."""


class Claim(msgspec.Struct):
    tenant: str
    """As it is spelt in keys."""
    thread: ThreadRecord
    run: RunRecord
    fence: str
    head: int
    lease_ms: int
    remaining_ms: int
    waited_ms: int
    suspect: bool
    entered: bool
    """Whether an earlier attempt saved a checkpoint."""
    carried: list[RunSpec]
    """Runs that this one displaced before they had saved their input."""
    interrupts: list[Interrupt]
    """What the thread was paused on, answered or not."""
    trial_ms: int | None = None
    """For a run whose worker died: how long this attempt must last to show that the run was not the cause."""

    @property
    def scope(self) -> Scope:
        return Scope(unquote(self.tenant), self.run.spec.user or self.thread.owner)

    @property
    def lease(self) -> tuple[str, str]:
        return f"{self.tenant}/{self.thread.id}", self.fence


class Tick(msgspec.Struct):
    lost: list[tuple[str, str]]
    cancelled: list[tuple[str, str]]
    waiting: list[tuple[str, str]]
    """Lanes that hold runs, each with the tenants that have waited longest in it."""
    takeovers: int
    unfinished: bool
    """Whether more is due than one tick may do."""
    webhooks: int
    """How many are due."""


class Fenced(Exception):
    """The attempt no longer holds its run, and nothing more that it writes will be kept."""


_decode_claim = msgspec.json.Decoder(Claim).decode
_decode_tick = msgspec.json.Decoder(Tick).decode


class Queue:
    def __init__(self, partitions: Partitions, pubsub: PubSub, settings: Settings) -> None:
        self.shards = partitions.shards
        self._partitions = partitions
        self._pubsub = pubsub
        if partitions.redis.is_cluster:
            self._appenders = {shard: Appender(partitions, shard) for shard in self.shards}
        else:
            self._appenders = dict.fromkeys(self.shards, Appender(partitions, self.shards[0]))
        self._terms = {
            "lease_ms": round(settings.lease_seconds * 1000),
            "timeout_ms": round(settings.run_timeout_seconds * 1000),
            "max_attempts": settings.max_attempts,
        }

    async def listen(self, shard: Shard, listener: Listener) -> None:
        """Hear `ready <tenant> <lane>`, `cancel <run id>` and `webhook`."""
        await self._pubsub.listen(shard, shard.prefix + "@wake", listener)

    async def claim(
        self, shard: Shard, tenant: str, lanes: list[str], limit: int, fence: str
    ) -> tuple[list[Claim], bool]:
        """Lease up to `limit` runs, or return those leased under `fence` before. Also says whether more are waiting."""
        more, *claims = await self._partitions.run(
            _CLAIM, shard, tenant=tenant, lanes=lanes, limit=limit, once=fence, **self._terms
        )
        return list(map(_decode_claim, claims)), bool(more)

    async def tick(self, shard: Shard, leases: Iterable[tuple[str, str]]) -> Tick:
        held = [part for lease in leases for part in lease]
        return _decode_tick(await self._partitions.run(_TICK, shard, held=held, **self._terms))

    async def depths(self) -> dict[str, int]:
        """How many runs are waiting for a worker, by agent."""
        return await self._add_up("@depth")

    async def outcomes(self) -> dict[str, int]:
        """How many runs have ever ended, by status."""
        return await self._add_up("@outcomes")

    async def running(self) -> int:
        """How many runs are leased to workers."""
        call = self._partitions.redis.call
        return sum(await asyncio.gather(*(call(shard, "ZCARD", shard.prefix + "@leases") for shard in self.shards)))

    def writer(self, shard: Shard, claim: Claim, meter: Meter | None = None) -> "AttemptWriter":
        return AttemptWriter(self._partitions, self._appenders[shard], shard, claim, meter)

    async def _add_up(self, name: str) -> dict[str, int]:
        call = self._partitions.redis.call
        totals: Counter[str] = Counter()
        for flat in await asyncio.gather(*(call(shard, "HGETALL", shard.prefix + name) for shard in self.shards)):
            for field, count in zip(flat[::2], flat[1::2], strict=True):
                totals[field.decode().removesuffix(SUSPECT_MARK)] += int(count)
        return dict(totals)


class AttemptWriter:
    """Writes an attempt's batches, one at a time and each once, for as long as its fence holds."""

    def __init__(
        self, partitions: Partitions, appender: Appender, shard: Shard, claim: Claim, meter: Meter | None
    ) -> None:
        self._meter = meter
        self._redis = partitions.redis
        self._appender = appender
        self._partitions = partitions
        self._shard = shard
        self._key = f"{shard.prefix}{claim.tenant}:thread:{claim.thread.id}"
        self._identity = {
            "tenant": claim.tenant,
            "thread_id": claim.thread.id,
            "generation": claim.thread.generation,
            "run_id": claim.run.id,
            "fence": claim.fence,
        }
        self._address = (
            self._key.encode(),
            claim.thread.generation.encode(),
            claim.fence.encode(),
            claim.run.id.encode(),
        )
        self._batch = 0
        self._head = claim.head

    async def write(self, events: bytes = b"", event_count: int = 0, **more: Any) -> None:
        """`events` are JSON, separated by commas. `more` are arguments of lua/commit.lua."""
        self._batch += 1
        head = None
        if events and not more:
            numbers = b"%d" % self._batch, b"%d" % self._head, b"%d" % event_count
            head = await self._appender.append((*self._address, *numbers, events))
        if head is None:
            more |= self._identity | {"batch": self._batch, "acknowledged_seq": self._head}
            head = await self._partitions.run(
                _COMMIT, self._shard, events=events or None, event_count=event_count, **more
            )
        if head == b"fenced":
            raise Fenced
        self._head = head
        if more and self._meter and "status" not in more:
            saved = sum(len(blob) for blobs in more.values() if type(blobs) is Blobs for blob in blobs)
            await self._meter(saved, more.get("usage", {}).get("tokens", 0))

    async def injected(self) -> list[RunRecord]:
        return list(map(decode_run, await self._partitions.run(_READ_INJECTED, self._shard, **self._identity)))

    async def read(self, space: str, fields: list[str]) -> list[bytes | None]:
        """Fields of the thread's `records` or `scratch`."""
        return await self._redis.call(self._shard, "HMGET", f"{self._key}:{space}", *fields) if fields else []
