"""Reading all of a tenant's data, while it goes on being used."""

import asyncio
import functools
import re
from collections.abc import AsyncIterator
from typing import Any

from threadwire.protocol.errors import Conflict
from threadwire.protocol.ids import Scope
from threadwire.protocol.tenants import MAX_USAGE_DAYS
from threadwire.storage.keys import FORMAT_VERSION, Shard
from threadwire.storage.scripts import Refused, Script
from threadwire.storage.search import walk
from threadwire.storage.storage import Storage
from threadwire.storage.tenants.archive import Day, End, Header, Item, Line, Record, to_value
from threadwire.storage.tenants.census import tenant_keys

AT_ONCE = 32
# Each refers only to those after it, which only grow. So a thread that takes several reads still comes out whole.
THREAD_PARTS = ("interrupts", "history", "checkpoints", "records", "scratch", "messages", "values")

# These belong to runs under way, or are the pools under their stored names.
_SKIPPED_THREAD_PARTS = re.compile(r"log|queue|answers|undo|\w+:(messages|values)")
_EXPORT = Script("export_record")


class Export:
    def __init__(self, storage: Storage, tenant: str) -> None:
        self._storage = storage
        self._tenant = tenant
        self._data = storage.tenant(Scope(tenant))

    async def lines(self) -> AsyncIterator[Line]:
        yield Header(FORMAT_VERSION, await self._storage.accounts.get_tenant(self._tenant))
        partitions = self._data.partitions
        for kind, parts in (await self._discover_layout()).items():
            for shard in partitions.shards:
                index: Any = kind + "s"
                async for places in walk(functools.partial(partitions.run, shard=shard), index, ["all"], AT_ONCE):
                    ids = [place[-36:].decode() for place in places]
                    for first in range(0, len(ids), AT_ONCE):
                        async for record in self._records(shard, kind, ids[first : first + AT_ONCE], list(parts)):
                            yield record
        async for item in self._data.store.export():
            yield Item(item)
        for day, counters in sorted((await self._storage.meters.counters(self._tenant, MAX_USAGE_DAYS)).items()):
            yield Day(day, counters)
        yield End()

    async def _discover_layout(self) -> dict[str, dict[str, None]]:
        """The parts of each kind of record, in order. Threads come before the runs that refer to them."""
        layout = {"thread": dict.fromkeys(("", *THREAD_PARTS)), "run": {"": None}}
        async for keys in tenant_keys(self._storage, self._tenant):
            for found in keys:
                if found.kind and not (found.kind == "thread" and _SKIPPED_THREAD_PARTS.fullmatch(found.part or "")):
                    layout.setdefault(found.kind, {"": None})[found.part or ""] = None
        return layout

    async def _records(self, shard: Shard, kind: str, ids: list[str], parts: list[str]) -> AsyncIterator[Record]:
        async def read(record_id: str, part: int = 1, cursor: bytes = b"0") -> Any:
            try:
                return await self._data.partitions.run(
                    _EXPORT, shard, kind=kind, id=record_id, parts=parts, part=part, cursor=cursor
                )
            except Refused:
                if part > 1:
                    raise Conflict(f"{kind} {record_id} was deleted while it was being read; export again") from None
                return None

        for record_id, reply in zip(ids, await asyncio.gather(*map(read, ids)), strict=True):
            while reply:
                part, cursor, *pieces = reply
                yield Record(kind, record_id, _join(pieces), more=bool(part))
                reply = part and await read(record_id, part, cursor)


def _join(pieces: list[Any]) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    for name, kind, entries in pieces:
        if kind == b"hash":
            fields = zip(map(bytes.decode, entries[::2]), map(to_value, entries[1::2]), strict=True)
            parts.setdefault(name.decode(), {}).update(fields)
        else:
            parts.setdefault(name.decode(), []).extend(map(to_value, entries))
    return parts
