"""The store that `ctx.store` is when there is no server."""

import math
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from threadwire.protocol.codec import encode
from threadwire.protocol.errors import InvalidArgument
from threadwire.protocol.store import Item, ItemFilter, namespace_fits


class MemoryStore:
    """For tests and scripts: it lasts as long as the object, and every search reads all of it."""

    def __init__(self) -> None:
        self._items: dict[tuple[tuple[str, ...], str], tuple[bytes, float]] = {}

    async def put(self, namespace: Sequence[str], key: str, value: dict[str, Any], *, ttl: float | None = None) -> None:
        if isinstance(namespace, str):
            raise InvalidArgument(f"a namespace is a list of labels, such as [{namespace!r}]")
        now = datetime.now(UTC)
        earlier = await self.get(namespace, key)
        await self.delete(namespace, key)
        item = Item(list(namespace), key, value, earlier.created_at if earlier else now, now)
        self._items[tuple(namespace), key] = encode(item), math.inf if ttl is None else time.monotonic() + ttl

    async def get(self, namespace: Sequence[str], key: str) -> Item | None:
        encoded, expiry = self._items.get((tuple(namespace), key), (b"", -math.inf))
        return msgspec.json.decode(encoded, type=Item) if time.monotonic() < expiry else None

    async def delete(self, namespace: Sequence[str], key: str) -> bool:
        _, expiry = self._items.pop((tuple(namespace), key), (b"", -math.inf))
        return time.monotonic() < expiry

    async def search(
        self, prefix: Sequence[str] = (), *, filter: dict[str, Any] | None = None, limit: int = 10, offset: int = 0
    ) -> list[Item]:
        wanted = ItemFilter(filter)
        return [item for item in await self._under(prefix) if wanted.matches(item.value)][offset:][:limit]

    async def namespaces(
        self,
        prefix: Sequence[str] = (),
        *,
        suffix: Sequence[str] = (),
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[list[str]]:
        paths = [tuple(item.namespace) for item in await self._under(())]
        found = {path[:max_depth] for path in paths if namespace_fits(path, prefix, suffix)}
        return [list(path) for path in sorted(found)][offset:][:limit]

    async def _under(self, prefix: Sequence[str]) -> list[Item]:
        """Most recently written first."""
        places = [place for place in reversed(self._items) if place[0][: len(prefix)] == tuple(prefix)]
        return [item for place in places if (item := await self.get(*place))]
