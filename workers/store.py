"""The store as agents reach it, and the duty of freeing its expired items."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from threadwire.protocol.codec import encode
from threadwire.protocol.errors import Unavailable
from threadwire.storage import Storage, TenantStorage
from threadwire.storage.store import sweep_stores

SWEEP_SECONDS = 1


class FencedStore:
    """A store whose writes first call `check_fence`, so that an attempt that has lost its run changes nothing."""

    def __init__(self, data: TenantStorage, check_fence: Callable[[], Awaitable[None]]) -> None:
        self._store = store = data.store
        self._storing = data.storing
        self._check_fence = check_fence
        self.get = store.get
        self.search = store.search
        self.namespaces = store.namespaces

    async def put(self, namespace: Sequence[str], key: str, value: dict[str, Any], *, ttl: float | None = None) -> None:
        async with self._storing(len(encode(value))):
            await self._check_fence()
            await self._store.put(namespace, key, value, ttl=ttl)

    async def delete(self, namespace: Sequence[str], key: str) -> bool:
        await self._check_fence()
        return await self._store.delete(namespace, key)


async def keep_sweeping(storage: Storage) -> None:
    while True:
        await asyncio.sleep(SWEEP_SECONDS)
        with contextlib.suppress(Unavailable):
            await sweep_stores(storage.redis, storage.keys)
