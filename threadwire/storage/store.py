"""A tenant's long-term memory. Each user has a space of their own, and so has the tenant as a whole."""

import hashlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any
from urllib.parse import unquote

import msgspec

from threadwire.protocol.codec import convert, encode, parse
from threadwire.protocol.ids import Scope, new_nonce
from threadwire.protocol.store import WILDCARD, Address, Item, ItemFilter, Lifetime, labels, namespace_fits
from threadwire.protocol.times import to_datetime
from threadwire.storage.item_index import Candidates, item_terms
from threadwire.storage.keys import KeySpace, escape
from threadwire.storage.portions import collect
from threadwire.storage.scripts import Refused, Script
from threadwire.storage.search import term, walk
from threadwire.storage.transport.connections import Connections

PORTION = 500

_PUT = Script("put_item")
_READ = Script("read_items")
_DELETE = Script("delete_item")
_SWEEP = Script("sweep_items")
_LIST = Script("list_namespaces")
_PLAN_SWEEP = Script("plan_sweep")
_DUE_SWEEPS = Script("due_sweeps")

Renew = Callable[[], Awaitable[int]]
"""For a run's write: extends the run's lease and returns its length in milliseconds, or raises if the run is lost."""


class StoredItem(msgspec.Struct):
    """An item with all that is needed to put it back. Times are in milliseconds."""

    user: str | None
    namespace: list[str]
    key: str
    value: dict[str, Any]
    created_at: int
    updated_at: int
    expires_at: int | None = None

    def item(self) -> Item:
        return Item(self.namespace, self.key, self.value, to_datetime(self.created_at), to_datetime(self.updated_at))


_decode_item = msgspec.json.Decoder(StoredItem).decode


class ItemStore:
    """The `Store` of one scope. `export`, `restore`, `purge`, `sweep` and `stored_bytes` span the whole tenant."""

    def __init__(self, redis: Connections, keys: KeySpace, scope: Scope) -> None:
        self._redis = redis
        self._shard = keys.shard("store", scope.tenant)
        self._sweeps = keys.shard("sweeps")
        self._tenant = escape(scope.tenant)
        self._user = scope.user

    async def put(
        self,
        namespace: Sequence[str],
        key: str,
        value: dict[str, Any],
        *,
        ttl: float | None = None,
        renew: Renew | None = None,
    ) -> None:
        fields = _fields(self._user, Address.of(namespace, key), value)
        if ttl is not None:
            # The sweep is planned first, so that a crash between the two steps leaves no item that nothing frees.
            fields["expires"] = await self._plan_sweep(ttl_ms=math.ceil(convert({"ttl": ttl}, Lifetime).ttl * 1000))
        await self._write(_PUT, renew, **fields)

    async def get(self, namespace: Sequence[str], key: str) -> Item | None:
        (stored,) = await self._run(_READ, ids=[_item_id(self._user, Address.of(namespace, key))])
        return _decode_item(stored).item() if stored else None

    async def delete(self, namespace: Sequence[str], key: str, *, renew: Renew | None = None) -> bool:
        return bool(await self._write(_DELETE, renew, id=_item_id(self._user, Address.of(namespace, key))))

    async def search(
        self, prefix: Sequence[str] = (), *, filter: dict[str, Any] | None = None, limit: int = 10, offset: int = 0
    ) -> list[Item]:
        return await collect(self.matches(prefix, filter, limit, offset))

    async def matches(
        self, prefix: Sequence[str], filter: dict[str, Any] | None, limit: int, offset: int
    ) -> AsyncIterator[Item]:
        prefix, wanted = labels(prefix), ItemFilter(filter)
        candidates = Candidates(self._run, self._look_up, self._user, prefix)
        if filter:
            await candidates.narrow(wanted)
        # Where the index alone decides, what the offset skips need not be read.
        unread = offset if candidates.all_pass else 0
        if unread:
            await self.sweep()
        to_skip, found = offset - unread, 0
        async for places in candidates.portions(offset + limit):
            places, unread = places[unread:], max(0, unread - len(places))
            async for stored in self._read(places, to_skip + limit):
                if stored.namespace[: len(prefix)] != prefix or not wanted.matches(stored.value):
                    continue
                if to_skip:
                    to_skip -= 1
                    continue
                if found < limit:
                    yield stored.item()
                if (found := found + 1) >= limit:
                    return

    async def namespaces(
        self,
        prefix: Sequence[str] = (),
        *,
        suffix: Sequence[str] = (),
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[list[str]]:
        prefix, suffix = labels(prefix), labels(suffix)
        await self.sweep()
        stem = prefix[: prefix.index(WILDCARD)] if WILDCARD in prefix else prefix
        last = [label for label in suffix[-1:] if label != WILDCARD]
        indexed = stem == prefix and last == suffix
        query = {
            "under": _entry(self._user, last, stem),
            "depth": max_depth if indexed else None,
            "wanted": min(offset + limit + 1, PORTION) if indexed else PORTION,
        }
        found: dict[tuple[str, ...], None] = {}
        start = None
        while start != b"" and len(found) < offset + limit:
            start, *entries = await self._run(_LIST, start=start, **query)
            for namespace in map(_namespace_of, entries):
                if indexed or namespace_fits(namespace, prefix, suffix):
                    found[namespace[:max_depth]] = None
        return list(map(list, found))[offset : offset + limit]

    async def export(self) -> AsyncIterator[StoredItem]:
        """Every user's items, in the order written. One that is rewritten meanwhile may come twice."""
        async for places in walk(self._run, "items", ["all"], PORTION, ascending=True):
            async for stored in self._read(places, PORTION):
                yield stored

    async def restore(self, stored: StoredItem) -> None:
        fields = _fields(stored.user, Address.of(stored.namespace, stored.key), stored.value)
        if stored.expires_at is not None:
            fields["expires"] = await self._plan_sweep(expires=stored.expires_at)
        await self._write(_PUT, None, born=stored.created_at, updated=stored.updated_at, **fields)

    async def purge(self) -> None:
        """Delete every user's items."""
        while await self._run(_SWEEP, everything=True):
            pass
        planned, cursor = self._sweeps.prefix + "due", None
        while cursor != b"0":
            scan = ("ZSCAN", planned, cursor or 0, "MATCH", f"{self._tenant} *", "COUNT", PORTION)
            cursor, flat = await self._redis.call(self._sweeps, *scan)
            if flat:
                await self._redis.call(self._sweeps, "ZREM", planned, *flat[::2])

    async def sweep(self) -> None:
        """Free the items that have expired."""
        while await self._run(_SWEEP):
            pass

    async def stored_bytes(self) -> int:
        return int(await self._redis.call(self._shard, "GET", f"{self._shard.prefix}{self._tenant}:bytes") or 0)

    async def _read(self, places: list[bytes], first_portion: int) -> AsyncIterator[StoredItem]:
        done, portion = 0, min(first_portion, PORTION) or 1
        while ids := [place[-36:].decode() for place in places[done : done + portion]]:
            read = await self._run(_READ, ids=ids)
            done, portion = done + len(read), min(portion * 4, PORTION)
            for stored in filter(None, read):
                yield _decode_item(stored)

    async def _look_up(self, command: str, *arguments: str | int) -> Any:
        return await self._redis.call(self._shard, command, f"{self._shard.prefix}{self._tenant}:items", *arguments)

    async def _plan_sweep(self, **when: int) -> int:
        return int(await self._redis.run(_PLAN_SWEEP, self._sweeps, tenant=self._tenant, **when))

    async def _write(self, script: Script, renew: Renew | None, **arguments: Any) -> Any:
        once = new_nonce()
        while True:
            if renew:
                # The lease is in another shard. Timed from before its renewal, it ends no later by this one's clock.
                seconds, micros = await self._redis.call(self._shard, "TIME")
                arguments["leased_until"] = int(seconds) * 1000 + int(micros) // 1000 + await renew()
            try:
                return await self._run(script, once=once, **arguments)
            except Refused as refusal:
                if refusal.code != "late":
                    raise

    async def _run(self, script: Script, **arguments: Any) -> Any:
        return await self._redis.run(script, self._shard, tenant=self._tenant, **arguments)


async def sweep_stores(redis: Connections, keys: KeySpace) -> None:
    """Free expired items in every tenant's store that has some. Any number of processes may do so at once."""
    shard = keys.shard("sweeps")
    while appointments := await redis.run(_DUE_SWEEPS, shard):
        for tenant in {appointment.split()[0].decode() for appointment in appointments}:
            await ItemStore(redis, keys, Scope(unquote(tenant))).sweep()
        await redis.call(shard, "ZREM", shard.prefix + "due", *appointments)


def _item_id(user: str | None, address: Address) -> str:
    return hashlib.blake2b(encode((user, address.namespace, address.key)), digest_size=18).hexdigest()


def _fields(user: str | None, address: Address, value: dict[str, Any]) -> dict[str, Any]:
    """The arguments of put_item.lua."""
    encoded, namespace = encode(value), address.namespace
    # Index the value as it will be read: a datetime, say, has become text.
    value = convert(parse(encoded), dict[str, Any])
    return {
        "id": _item_id(user, address),
        "address": encode({"user": user, "namespace": namespace, "key": address.key}),
        "value": encoded,
        "terms": " ".join(item_terms(user, namespace, value)),
        "paths": f"{_entry(user, [], namespace)} {_entry(user, namespace[-1:], namespace)}",
    }


def _entry(user: str | None, last: list[str], namespace: list[str]) -> str:
    """A namespace is listed twice: among all, and among those with its last label. Hex keeps the labels' order."""
    return f"{term('ns', user, last)}:" + "".join(f"{label.encode().hex()}/" for label in namespace)


def _namespace_of(entry: bytes) -> tuple[str, ...]:
    return tuple(bytes.fromhex(label).decode() for label in entry.decode().partition(":")[2].split("/")[:-1])
