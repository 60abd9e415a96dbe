"""Search terms, and searches that merge the partitions' indexes."""

import asyncio
import base64
import functools
import hashlib
import heapq
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, Literal

import msgspec

from threadwire.protocol.errors import InvalidArgument
from threadwire.storage.keys import Shard
from threadwire.storage.partitions import TenantPartitions
from threadwire.storage.scripts import Script

MAX_FIELDS = 1000
EVERY = 2**40
"""As a limit, none."""

Index = Literal["threads", "runs", "items", "assistants", "crons"]
RunScript = Callable[..., Awaitable[Any]]
"""Runs a script on one shard, for one tenant."""

_SEARCH = Script("search")
_SEARCH_TOUCHED = Script("search_touched")
_canonical = msgspec.json.Encoder(order="sorted").encode


def term(kind: str, *facts: Any) -> str:
    """A short word that stands for users' data in an index. Equal JSON gives the same word."""
    facts = tuple(int(fact) if type(fact) is float and fact.is_integer() else fact for fact in facts)
    return f"{kind}={base64.urlsafe_b64encode(hashlib.blake2b(_canonical(facts), digest_size=12).digest()).decode()}"


def field_terms(kind: str, fields: Mapping[str, Any]) -> list[str]:
    """A term for each top-level field."""
    if len(fields) > MAX_FIELDS:
        raise InvalidArgument(f"an object that is searched by field may have {MAX_FIELDS} keys, not {len(fields)}")
    return [term(kind, key, value) for key, value in fields.items()]


def owner_terms(user: str | None) -> list[str]:
    return [] if user is None else [term("owner", user)]


async def count_term(run: RunScript, index: Index, wanted: str) -> int:
    return int(await run(_SEARCH, index=index, terms=[wanted], count_only=True))


async def walk(
    run: RunScript, index: Index, terms: list[str], wanted: int, *, ascending: bool = False
) -> AsyncIterator[list[bytes]]:
    """The places, `<time><id>`, of all that has every term, in portions. `wanted` sizes the first portion."""
    after, wanted = None, max(wanted, 1)
    while after != b"":
        after, *places = await run(_SEARCH, index=index, terms=terms, after=after, wanted=wanted, ascending=ascending)
        wanted = min(wanted * 4, EVERY)
        yield places


class Search:
    """The records, within the caller's scope, that have all of some terms."""

    def __init__(
        self,
        partitions: TenantPartitions,
        index: Index,
        terms: list[str],
        shards: list[Shard] | None = None,
        *,
        any_owner: bool = False,
    ) -> None:
        self._partitions = partitions
        self._shards = shards or partitions.shards
        self._index = index
        self._terms = [*terms, *owner_terms(None if any_owner else partitions.scope.user)] or ["all"]

    async def ids(self, limit: int, offset: int = 0, *, ascending: bool = False) -> list[str]:
        """In order of creation, newest first unless `ascending`."""
        found = await asyncio.gather(*(self._walk(shard, offset + limit, ascending) for shard in self._shards))
        merged = heapq.merge(*found, reverse=not ascending)
        return [place[-36:].decode() for place in itertools.islice(merged, offset, offset + limit)]

    async def ids_by_use(self, limit: int, offset: int = 0, *, ascending: bool = False) -> list[str]:
        """Threads only: the one last used comes first, unless `ascending`."""
        found = await asyncio.gather(*(self._walk_touched(shard, offset + limit, ascending) for shard in self._shards))
        ordered = sorted(((at, key) for times in found for key, at in times.items()), reverse=not ascending)
        return [key.decode() for _, key in ordered[offset : offset + limit]]

    async def count(self) -> int:
        return sum(await asyncio.gather(*map(self._count, self._shards)))

    async def _count(self, shard: Shard) -> int:
        if len(self._terms) == 1:
            return await count_term(self._on(shard), self._index, self._terms[0])
        return len(await self._walk(shard, EVERY, ascending=False))

    async def _walk(self, shard: Shard, wanted: int, ascending: bool) -> list[bytes]:
        places: list[bytes] = []
        async for found in walk(self._on(shard), self._index, self._terms, wanted, ascending=ascending):
            places += found
            if len(places) >= wanted:
                break
        return places

    async def _walk_touched(self, shard: Shard, wanted: int, ascending: bool) -> dict[bytes, int]:
        times: dict[bytes, int] = {}
        query = {"terms": self._terms, "wanted": wanted, "ascending": ascending, "from": 0}
        while True:
            query["from"], *found = await self._on(shard)(_SEARCH_TOUCHED, **query)
            times |= {key: at for at, key in found}
            if not query["from"] or len(times) >= wanted:
                return times

    def _on(self, shard: Shard) -> RunScript:
        return functools.partial(self._partitions.run, shard=shard)
