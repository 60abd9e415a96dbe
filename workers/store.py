"""The store as agents reach it, and the duty of freeing its expired items."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from threadwire.protocol.errors import Unavailable
from threadwire.protocol.store import Store
from threadwire.storage import Storage
from threadwire.storage.store import sweep_stores

SWEEP_SECONDS = 1


class FencedStore:
    """A store whose writes first call `check_fence`, so that an attempt that has lost its run changes nothing."""

    def __init__(self, store: Store, check_fence: Callable[[], Awaitable[None]]) -> None:
        self._store = store
        self._check_fence = check_fence
        self.get = store.get
        self.search = store.search
        self.namespaces = store.namespaces

    async def put(self, namespace: Sequence[str], key: str, value: dict[str, Any], *, ttl: float | None = None) -> None:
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
