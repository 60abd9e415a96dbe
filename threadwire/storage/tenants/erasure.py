"""Deleting a tenant's data: the threads that have lain idle too long, or everything."""

import asyncio
import re
from collections.abc import Callable

from msgspec.structs import replace

from threadwire.protocol.errors import Conflict, NoSuchThread
from threadwire.protocol.ids import Scope
from threadwire.storage.keys import escape
from threadwire.storage.scripts import Script
from threadwire.storage.storage import Storage
from threadwire.storage.tenants.accounts import REVIEW_SECONDS
from threadwire.storage.tenants.census import scan, tenant_keys

PORTION = 100

Progress = Callable[[int], None]
"""Told how many more things have been dealt with."""

_ERASE = Script("erase_record")


async def delete_idle_threads(storage: Storage, tenant: str, idle_seconds: float) -> None:
    data = storage.tenant(Scope(tenant))

    async def delete(thread_id: bytes, cutoff: int) -> bool:
        try:
            await data.threads.delete(thread_id.decode(), idle_since=cutoff)
        except (Conflict, NoSuchThread):
            return False
        return True

    for shard in data.partitions.shards:
        now, _ = await storage.redis.call(shard, "TIME")
        cutoff, spared = round((int(now) - idle_seconds) * 1000), 0
        query = ("ZRANGEBYSCORE", data.partitions.key(shard, "touched"), 0, cutoff, "LIMIT")
        while idle := await storage.redis.call(shard, *query, spared, PORTION):
            spared += (await asyncio.gather(*(delete(thread_id, cutoff) for thread_id in idle))).count(False)


async def delete_tenant(storage: Storage, tenant: str, progress: Progress = lambda count: None) -> None:
    """If it is cut short, the tenant stays suspended, and another call finishes the job."""
    await storage.accounts.change_tenant(tenant, lambda old: replace(old, suspended=True))
    # Until every gateway has heard, more may be written.
    await asyncio.sleep(2 * REVIEW_SECONDS)
    partitions = storage.tenant(Scope(tenant)).partitions
    # The queue and the workers refer to these, so they go by the steps that keep those in order.
    for kind in ("thread", "run"):
        async for keys in tenant_keys(storage, tenant):
            records = [found for found in keys if found.kind == kind and not found.part]
            await asyncio.gather(
                *(partitions.run(_ERASE, one.shard, kind=kind, id=one.id, erases_tenant=True) for one in records)
            )
            if kind == "thread":
                progress(len(records))
    await discard_tenant(storage, tenant)


async def discard_tenant(storage: Storage, tenant: str) -> None:
    """Remove every trace of a suspended tenant that has no run in the queue."""
    await storage.tenant(Scope(tenant)).store.purge()
    await _leave_schedules(storage, tenant)
    removed = True
    while removed:
        removed = False
        async for keys in tenant_keys(storage, tenant):
            await asyncio.gather(*(storage.redis.call(found.shard, "UNLINK", found.key) for found in keys))
            removed |= bool(keys)
    # Last, so that no key made meanwhile is left to open a later tenant of this name.
    await asyncio.gather(*(storage.accounts.revoke_key(key.id) for key in await storage.accounts.keys(tenant)))
    await storage.accounts.forget_tenant(tenant)


async def _leave_schedules(storage: Storage, tenant: str) -> None:
    """A partition's tenants share sorted sets, such as its chores, whose members end in `<tenant>/<id>`."""
    name = escape(tenant)
    is_ours = re.compile(rf"(\S+ )?{re.escape(name)}/".encode()).match
    shards = {shard.prefix: shard for shard in storage.partitions.shards}
    async for keys in scan(storage, f"{storage.keys.root}{{*}}:@*", "TYPE", "zset"):
        for key in keys:
            shard, cursor = shards.get(key.partition("@")[0]), None
            while shard and cursor != b"0":
                cursor, flat = await storage.redis.call(
                    shard, "ZSCAN", key, cursor or 0, "MATCH", f"*{name}/*", "COUNT", 1000
                )
                if members := list(filter(is_ours, flat[::2])):
                    await storage.redis.call(shard, "ZREM", key, *members)
