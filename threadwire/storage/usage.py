"""What a tenant holds and has used. The scripts that change its data keep the counters; this adds them up."""

import asyncio
from collections import Counter, defaultdict
from datetime import date, timedelta
from typing import NamedTuple

from threadwire.protocol.ids import Scope
from threadwire.protocol.tenants import DayUsage, ModelUsage, Usage
from threadwire.storage.keys import KeySpace
from threadwire.storage.partitions import Partitions, TenantPartitions
from threadwire.storage.scripts import Script

MAX_DAYS = 400
# The purposes of a tenant's own shards that count what they hold under `bytes`.
CHARGED_SHARDS = ("store",)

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
        shards = [self._keys.shard(purpose, tenant) for purpose in CHARGED_SHARDS]
        replies = await asyncio.gather(
            *(partitions.run(_READ_METER, shard) for shard in partitions.shards),
            *(partitions.redis.call(shard, "GET", shard.prefix + "bytes") for shard in shards),
        )
        stored_bytes, runs, tokens = map(sum, zip(*replies[: -len(shards)], strict=True))
        return Reading(stored_bytes + sum(int(size or 0) for size in replies[-len(shards) :]), runs, tokens)

    async def usage(self, tenant: str, days: int) -> Usage:
        partitions = TenantPartitions(self._partitions, Scope(tenant))
        counters: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for reply in await asyncio.gather(*(partitions.run(_READ_USAGE, one, days=days) for one in partitions.shards)):
            for day, fields in reply:
                counters[day].update(dict(zip(map(bytes.decode, fields[::2]), map(int, fields[1::2]), strict=True)))
        reading = await self.read(tenant)
        return Usage(
            tenant=tenant,
            stored_bytes=reading.stored_bytes,
            unfinished_runs=reading.unfinished_runs,
            days=[_describe_day(day, counters[day]) for day in sorted(counters, reverse=True)],
        )


def _describe_day(number: int, counters: Counter[str]) -> DayUsage:
    names = sorted({field.partition(":")[2] for field in counters if ":" in field})
    models = {name: ModelUsage(counters[f"input:{name}"], counters[f"output:{name}"]) for name in names}
    return DayUsage(date(1970, 1, 1) + timedelta(number), counters["runs"], counters["tokens"], models)
