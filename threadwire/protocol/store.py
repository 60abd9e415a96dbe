"""Long-term memory: JSON objects under a namespace and a key."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Protocol

import msgspec


class Item(msgspec.Struct):
    namespace: list[str]
    key: str
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime


class Store(Protocol):
    async def put(self, namespace: Sequence[str], key: str, value: dict[str, Any], *, ttl: float | None = None) -> None:
        """Create or replace an item, for `ttl` seconds or for good."""

    async def get(self, namespace: Sequence[str], key: str) -> Item | None: ...

    async def delete(self, namespace: Sequence[str], key: str) -> bool:
        """Whether there was such an item."""

    async def search(
        self, prefix: Sequence[str] = (), *, filter: dict[str, Any] | None = None, limit: int = 10, offset: int = 0
    ) -> list[Item]: ...

    async def namespaces(
        self,
        prefix: Sequence[str] = (),
        *,
        suffix: Sequence[str] = (),
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[list[str]]: ...
