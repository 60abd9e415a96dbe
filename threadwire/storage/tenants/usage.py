"""What a tenant holds and has used. The scripts that change its data keep the counters; this adds them up."""

import asyncio
from collections import Counter, defaultdict
from datetime import date, timedelta
from typing import NamedTuple

from threadwire.protocol.ids import Scope
from threadwire.protocol.tenants import MAX_USAGE_DAYS, DayUsage, ModelUsage, Usage
from threadwire.storage.keys import KeySpace
from threadwire.storage.partitions import Partitions, TenantPartitions
from threadwire.storage.scripts import Script

_READ_METER = Script("read_meter")
_READ_USAGE = Script("read_usage")


class Reading(NamedTuple):
    stored_bytes: int
    unfinished_runs: int
    tokens_today: int


class Meters:
    def __init__(self, partitions: Partitions, keys: KeySpace) -> None:
        self._partitions = partitions
        self._keys = keys

    async def read(self, tenant: str) -> Reading:
        partitions = TenantPartitions(self._partitions, Scope(tenant))
        shards = [*partitions.shards, self._keys.shard("store", tenant)]
        replies = await asyncio.gather(*(partitions.run(_READ_METER, shard) for shard in shards))
        return Reading(*map(sum, zip(*replies, strict=True)))

    async def counters(self, tenant: str, days: int) -> dict[int, Counter[str]]:
        """By day since the epoch."""
        partitions = TenantPartitions(self._partitions, Scope(tenant))
        counters: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for reply in await asyncio.gather(*(partitions.run(_READ_USAGE, one, days=days) for one in partitions.shards)):
            for day, fields in reply:
                counters[day].update(dict(zip(map(bytes.decode, fields[::2]), map(int, fields[1::2]), strict=True)))
        return counters

    async def restore(self, tenant: str, day: int, counters: dict[str, int]) -> None:
        partitions = TenantPartitions(self._partitions, Scope(tenant))
        shard = partitions.shards[0]
        key = partitions.key(shard, "usage", str(day))
        await partitions.redis.call(shard, "HSET", key, *(part for field in counters.items() for part in field))
        await partitions.redis.call(shard, "EXPIREAT", key, (day + MAX_USAGE_DAYS) * 86400)

    async def usage(self, tenant: str, days: int) -> Usage:
        counters, reading = await self.counters(tenant, days), await self.read(tenant)
        return Usage(
            tenant=tenant,
            stored_bytes=reading.stored_bytes,
            unfinished_runs=reading.unfinished_runs,
            days=[_describe_day(day, counters[day]) for day in sorted(counters, reverse=True)],
        )


def _describe_day(number: int, counters: Counter[str]) -> DayUsage:
    names = sorted({field.partition(":")[2] for field in counters if ":" in field})
    models = {name: ModelUsage(counters[f"in:{name}"], counters[f"out:{name}"]) for name in names}
    return DayUsage(date(1970, 1, 1) + timedelta(number), counters["runs"], counters["tokens"], models)
