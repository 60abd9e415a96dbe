"""Finding a tenant's keys by their names, so that exporting and erasing cover whatever is stored."""

import re
from collections.abc import AsyncIterator
from typing import NamedTuple

from redis.crc import key_slot

from threadwire.storage.keys import Shard, escape
from threadwire.storage.storage import Storage

SCAN_COUNT = 2000

_RECORD = re.compile(r"(\w+):([0-9a-f-]{36})(?::(.+))?")


class FoundKey(NamedTuple):
    shard: Shard
    key: str
    kind: str | None = None
    """With `id` and `part`, set for a key named `<kind>:<id>` or `<kind>:<id>:<part>` in a partition."""
    id: str | None = None
    part: str | None = None


async def tenant_keys(storage: Storage, tenant: str) -> AsyncIterator[list[FoundKey]]:
    """In portions: those under the tenant's name in a partition, and all in any shard of its own."""
    name, root = escape(tenant), storage.keys.root
    owned = re.compile(rf"({re.escape(root)}\{{([^:}}]+(:{re.escape(name)})?)\}}:)(?(3)|{re.escape(name)}:)(.*)", re.S)
    partitions = {shard.prefix for shard in storage.partitions.shards}
    async for keys in scan(storage, f"{root}{{*:{name}[:}}]*"):
        found = []
        for match in filter(None, map(owned.fullmatch, keys)):
            shard = Shard(match[1], key_slot(match[2].encode()))
            if match[3]:
                found.append(FoundKey(shard, match[0]))
            elif shard.prefix in partitions:
                record = _RECORD.fullmatch(match[4])
                found.append(FoundKey(shard, match[0], *(record.groups() if record else ())))
        yield found


async def scan(storage: Storage, pattern: str, *options: str) -> AsyncIterator[list[str]]:
    for server in await storage.redis.each_server():
        cursor: bytes | None = None
        while cursor != b"0":
            cursor, keys = await storage.redis.call(
                server, "SCAN", cursor or 0, "MATCH", pattern, "COUNT", SCAN_COUNT, *options
            )
            yield [key.decode() for key in keys]
